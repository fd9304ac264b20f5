"""The random ops. No two runtimes draw the same, so only types, shapes and ranges count."""

import numpy as np

from tests.differential.draw import ALL_TYPES
from tests.differential.onnx.family import Family, formula
from tests.differential.onnx.node import type_number
from tests.differential.outcomes import array_difference, type_difference

family = Family()


def expect(node, holds):
    """Each of our elements must satisfy `holds`, whatever the peer's are."""

    def compare(ours, theirs):
        if found := type_difference(ours, theirs):
            return found
        return None if np.all(holds(ours.astype(np.float64))) else f"cannot be: {ours}"

    node.compare = compare


@family.generator("RandomNormal RandomNormalLike RandomUniform RandomUniformLike")
def distribution(node, draw):
    dtype = node.dtype("T2" if "Like" in node.op else "T", ["float32", "float64"])
    node.take(draw.tensor(dtype, draw.shape()))
    node.set(shape=draw.shape(1))
    node.maybe(dtype=type_number(dtype), seed=draw.float(0, 99))
    node.maybe(low=draw.float(-9, 0), high=draw.float(1, 9))
    node.maybe(mean=draw.float(-99, 99), scale=draw.float(0.1, 3))
    if "Uniform" in node.op:
        expect(node, lambda y: (node.get("low", 0) <= y) & (y <= node.get("high", 1)))
    else:
        expect(node, lambda y: abs(y - node.get("mean", 0)) < 7 * node.get("scale", 1))


@family.generator("Bernoulli")
def bernoulli(node, draw):
    chances = draw.tensor(node.dtype("T1"), draw.shape(), 0, 1, special=0)
    node.take(chances)
    node.maybe(dtype=type_number(node.dtype("T2", ALL_TYPES)), seed=draw.float(0, 99))
    expect(node, lambda y: (y == 0) & (chances < 1) | (y == 1) & (chances > 0))


@family.generator("Multinomial")
def multinomial(node, draw):
    logits = draw.tensor(node.dtype("T1"), [draw.dim(1), draw.dim(1)], special=0)
    logits[:, 1:][draw.tensor("bool", logits[:, 1:].shape)] = -np.inf
    node.take(logits)
    node.maybe(dtype=type_number(node.dtype("T2")), sample_size=draw.int(1, 9))
    node.maybe(seed=draw.float(0, 99))
    expect(node, lambda y: np.isfinite(np.take_along_axis(logits, y.astype(int), 1)))


@family.generator("Dropout")
def dropout(node, draw):
    dtype, ratio = node.dtype("T"), draw.pick(0.0, 0.25, 0.5, 0.75)
    x = draw.tensor(dtype, draw.shape(), special=0)
    node.take(x, node.optional(np.array(ratio, np.float32), 0.8))
    node.take(node.optional(np.array(draw.chance()), 0.7))
    node.maybe(ratio=ratio, seed=draw.int(0, 99))
    node.give(draw.int(1, 2))
    ratio = 0.5 if node.input(1) is None else ratio
    if node.input(2) and ratio:
        kept = (x.astype(np.float64) / (1 - ratio)).astype(dtype)

        def compare(ours, theirs):
            found = type_difference(ours, theirs)
            if found or ours.dtype == bool:
                return found
            return array_difference(
                ours, np.where(ours == 0, ours, kept).astype(ours.dtype)
            )

        node.compare = compare


family.excuse(
    "Dropout",
    "before opset 12 the peer's mask is all false, though nothing is dropped",
    lambda node, _: node.opset < 12 and len(node.outputs) == 2,
    formula(
        lambda node, x: [x, np.ones(x.shape, x.dtype if node.opset < 10 else bool)]
    ),
)
