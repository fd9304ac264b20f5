"""Elementwise ops, activations and matrix products."""

import math

import ml_dtypes
import numpy as np

from tests.differential.onnx.family import (
    Family,
    crashed,
    formula,
    has_empty,
    has_nan,
    has_nan_or_inf,
    says,
)
from tests.differential.outcomes import is_float

family = Family()


@family.generator(
    "Abs Acos Acosh Asin Asinh Atan Atanh BitwiseNot Ceil Cos Cosh Erf Exp Floor "
    "HardSwish IsInf IsNaN Log Mish Neg Not Reciprocal Relu Round Sigmoid Sign Sin "
    "Sinh Softplus Softsign Sqrt Tan Tanh "
    "Celu Elu Gelu HardSigmoid LeakyRelu Selu Shrink Swish ThresholdedRelu"
)
def unary(node, draw):
    reach = draw.pick(1, 4, 4, 30, 200)
    x = draw.tensor(node.dtype(), draw.shape(), -reach, reach, special=0.3)
    node.take(x)
    node.flags("detect_negative", "detect_positive")
    node.maybe(
        alpha=draw.pick(1, 1, -1) * draw.float(0.1, 2),
        approximate=draw.pick("none", "tanh"),
        beta=draw.float(-1, 1),
        bias=draw.pick(1.0, draw.float(-2, 2)),
        gamma=draw.float(0.1, 3),
        lambd=draw.pick(1.0, draw.float(0, 2)),
    )
    if node.op == "Shrink" and not is_float(x.dtype):
        # What does not fit the integer is undefined.
        x[...] = draw.tensor(x.dtype, x.shape, special=0)
        node.set(bias=draw.float(0, 1))


def operands(node, draw, count):
    dtype, shape = node.dtype(), draw.shape()
    return [draw.tensor(dtype, draw.broadcastable(shape)) for _ in range(count)]


@family.generator(
    "Add And BitwiseAnd BitwiseOr BitwiseXor Equal Greater GreaterOrEqual Less "
    "LessOrEqual Mul Or Sub Xor"
)
def binary(node, draw):
    node.take(*operands(node, draw, 2))


@family.generator("Div Mod")
def division(node, draw):
    a, b = operands(node, draw, 2)
    if draw.chance(0.9):
        b[b == 0] = 3
    node.take(a, b)
    node.set(fmod=int(is_float(a.dtype) or draw.chance()))


@family.generator("Max Mean Min Sum")
def variadic(node, draw):
    inputs = operands(node, draw, draw.int(1, 4))
    if node.opset < 8:  # Nothing broadcasts yet.
        inputs = [draw.tensor(x.dtype, inputs[0].shape) for x in inputs]
    node.take(*inputs)


@family.generator("BitShift")
def bit_shift(node, draw):
    x, counts = operands(node, draw, 2)
    most = draw.pick(7, 8 * x.itemsize - 1, 70)
    node.take(x, draw.tensor(x.dtype, counts.shape, 0, most, special=0))
    node.set(direction=draw.pick("LEFT", "RIGHT"))


@family.generator("Pow")
def power(node, draw):
    dtype, shape = node.dtype("T"), draw.shape()
    exponent_type = node.dtype("T1") if node.opset >= 12 else dtype
    if is_float(dtype):
        base = draw.tensor(dtype, draw.broadcastable(shape))
        exponent = draw.tensor(exponent_type, draw.broadcastable(shape))
    else:  # What does not fit the integer is undefined.
        low = 1 if is_float(exponent_type) else -4
        base = draw.tensor(dtype, draw.broadcastable(shape), low, special=0)
        exponent = draw.tensor(exponent_type, draw.broadcastable(shape), 0, special=0)
    if draw.chance(0.2):
        exponent = np.array(draw.pick(0, 0.5, 1, 2, 3)).astype(exponent_type)
    node.take(base, exponent)


@family.generator("PRelu")
def prelu(node, draw):
    dtype, shape = node.dtype(), draw.shape()
    node.take(draw.tensor(dtype, shape), draw.tensor(dtype, draw.broadcastable(shape)))


@family.generator("Clip")
def clip(node, draw):
    dtype = node.dtype()
    bounds = [node.optional(draw.tensor(dtype, [], special=0.05), 0.7) for _ in "ab"]
    node.take(draw.tensor(dtype, draw.shape(), special=0.3), *bounds)
    node.maybe(min=draw.float(-3, 1), max=draw.float(-1, 3))


@family.generator("Where")
def where(node, draw):
    dtype, shape = node.dtype("T"), draw.shape()
    node.take(
        *(draw.tensor(t, draw.broadcastable(shape)) for t in ("bool", dtype, dtype))
    )


@family.generator("Range")
def range_(node, draw):
    dtype = node.dtype()
    values = [draw.int(-20, 20), draw.int(-20, 20), draw.int(-4, 4)]
    unit = draw.pick(1, 0.25, 0.1) if is_float(dtype) else 1
    node.take(*(np.array(value * unit).astype(dtype) for value in values))


def factor(draw, dtype, shape):
    special = 0.05 if is_float(dtype) else 0
    return draw.tensor(dtype, shape, -2, 2, special)


@family.generator("MatMul")
def matmul(node, draw):
    dtype, batch, depth = node.dtype(), draw.shape(0, 2, high=3), draw.dim(high=9)
    a = [*draw.broadcastable(batch), draw.dim(high=9), depth]
    b = [*draw.broadcastable(batch), *draw.spoil([depth]), draw.dim(high=9)]
    a = a[-1:] if draw.chance(0.15) else a
    b = b[-2:-1] if draw.chance(0.15) else b
    node.take(factor(draw, dtype, a), factor(draw, dtype, b))


@family.generator("Gemm")
def gemm(node, draw):
    dtype = node.dtype()
    rows, depth, columns = (draw.dim(high=9) for _ in range(3))
    node.flags("transA", "transB")
    for name in ("alpha", "beta"):
        scale = draw.float(-2, 2) if is_float(dtype) else 2.0
        node.maybe(**{name: draw.pick(0.0, 1.0, scale, scale)})
    a = [rows, depth][:: -1 if node.get("transA") else 1]
    b = [depth, columns][:: -1 if node.get("transB") else 1]
    if draw.chance(0.04):
        a = draw.pick(a[1:], [1, *a])
    # We do not check what we do not read.
    c = draw.broadcastable([rows, columns], wrong=0.1 * (node.get("beta") != 0))
    c = node.optional(factor(draw, dtype, c), 1 if node.opset < 11 else 0.7)
    node.take(factor(draw, dtype, a), factor(draw, dtype, draw.spoil(b)), c)


@family.generator("Einsum")
def einsum(node, draw):
    dtype = node.dtype()
    sizes = {label: draw.dim(high=4) for label in draw.sample("abcdeZ", 4)}
    hidden = draw.shape(0, 2, high=3) if draw.chance(0.3) else None
    terms = []
    for _ in range(draw.pick(1, 2, 2, 2, 3)):
        labels = draw.sample(sizes, draw.int(0, 3))
        if labels and draw.chance(0.15):
            labels.insert(draw.int(0, len(labels)), draw.pick(*labels))
        shape = draw.spoil([sizes[label] for label in labels], 0.06)
        if hidden is not None:
            at = draw.int(0, len(labels))
            shape[at:at] = [1 if draw.chance(0.2) else dim for dim in hidden]
            labels.insert(at, "...")
        terms.append("".join(labels))
        node.take(factor(draw, dtype, shape))
    equation = draw.pick(",", ", ").join(terms)
    if draw.chance(0.75) or not equation:
        used = [label for label in sizes if label in equation]
        result = draw.sample(used, draw.int(0, len(used)))
        if hidden is not None:
            result.insert(draw.int(0, len(result)), "...")
        equation += "->" + "".join(result)
    node.set(equation=equation)


def in_float64(node, _):
    return node.input(0).dtype == np.float64


def gelu(node, x):
    if node.get("approximate") == "tanh":
        return x / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3)))
    return x / 2 * (1 + np.vectorize(math.erf, "d")(x / np.sqrt(2)))


family.excuse(
    "BitShift",
    "the peer takes the count of a shift modulo the width",
    lambda node, _: (node.input(1) >= 8 * node.input(1).itemsize).any(),
)
family.excuse("Erf Sign", "the peer makes a number of NaN", has_nan)
family.excuse(
    "Clip",
    "the peer ignores a bound that is NaN",
    lambda node, _: any(x is not None and np.isnan(x) for x in node.inputs[1:]),
)
family.excuse(
    "Clip",
    "the peer refuses attributes with min above max",
    lambda _, theirs: says(theirs, "min_ <= max_"),
)
family.excuse(
    "Gelu", "the peer's constants have only float32's digits", in_float64, formula(gelu)
)
family.excuse(
    "HardSwish",
    "the peer's constants have only float32's digits",
    in_float64,
    formula(lambda _, x: x * np.clip(x / 6 + 0.5, 0, 1)),
)
family.excuse(
    "Tan",
    "the peer's tangent is inaccurate near the poles of large angles",
    lambda node, _: (abs(node.input(0)) > 10).any(),
    formula(lambda _, x: np.tan(x)),
)
family.excuse(
    "PRelu",
    "the peer multiplies the side that it does not take by 0, which can give NaN",
    has_nan_or_inf,
    formula(lambda _, x, slope: np.where(x < 0, x * slope, x)),
)
family.excuse(
    "Range",
    "the peer divides in float64, and so may reach the limit itself",
    lambda node, _: is_float(node.input(0).dtype),
    formula(
        lambda node, start, _, delta: (
            start
            + delta
            * np.arange(
                np.ceil(np.float32(node.input(1) - node.input(0)) / np.float32(delta))
            )
        )
    ),
)
family.excuse(
    "Gemm MatMul",
    "with an empty factor, the peer fails, ignores beta or leaves the result unset",
    has_empty,
)
family.excuse(
    "Einsum",
    "the peer divides by zero on an empty operand",
    lambda node, theirs: crashed(theirs) and has_empty(node),
)
family.excuse(
    "Einsum",
    "the peer mistakes a capital in an equation without a result",
    lambda node, _: "Z" in node.get("equation") and "->" not in node.get("equation"),
)


@formula
def clipped(node, x, low=None, high=None):
    largest = float(ml_dtypes.finfo(node.input(0).dtype).max)
    x = np.maximum(x, -largest if low is None else low)
    return np.minimum(x, largest if high is None else high)


family.excuse(
    "Clip",
    "the float32 that stands in for a type has other ends",
    lambda node, _: (
        node.opset >= 11 and node.input(0).dtype != np.float32 and has_nan_or_inf(node)
    ),
    clipped,
)
family.excuse(
    "Acosh",
    "the peer loses digits just above 1",
    lambda node, _: (abs(node.input(0) - 1) < 1e-3).any(),
    formula(lambda _, x: np.arccosh(x)),
)
family.excuse("Shrink", "the peer computes float64 in float32", in_float64)
family.excuse(
    "Div Mod",
    "the peer refuses a divisor of 0 that divides nothing",
    lambda node, theirs: has_empty(node) and says(theirs, "by zero"),
)
family.excuse(
    "Mod",
    "with fmod, the peer rounds 64-bit integers to float64",
    lambda node, _: node.get("fmod") and node.input(0).dtype in ("int64", "uint64"),
)
