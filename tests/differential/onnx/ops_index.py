"""The ops that select or place elements by their indices."""

import numpy as np

from tests.differential.onnx.family import (
    Family,
    crashed,
    formula,
    has_nan,
    require,
)
from tests.differential.onnx.node import type_number
from tests.differential.onnx.peer import lacks_kernel
from tests.differential.outcomes import Failure

family = Family()


def data_and_axis(node, draw):
    """Adds the data and perhaps `axis`. Gives the shape, and the axis as an index."""
    shape = draw.shape(1)
    node.take(draw.tensor(node.dtype(), shape, -9, 9))
    node.maybe(axis=draw.axis(len(shape)))
    return shape, node.get("axis", 0) % len(shape)


def reduction(node, draw):
    extremes = ["min", "max"] * (node.opset >= 18)
    node.maybe(reduction=draw.pick("none", "add", "mul", *extremes))


@family.generator("Gather")
def gather(node, draw):
    shape, axis = data_and_axis(node, draw)
    dtype, negative = node.dtype("Tind"), node.opset >= 11
    node.take(draw.indices(draw.shape(0, 2), shape[axis], dtype, negative))


@family.generator("GatherElements Scatter ScatterElements")
def elements(node, draw):
    shape, axis = data_and_axis(node, draw)
    places = [draw.pick(dim, dim, draw.int(0, dim)) for dim in shape]
    places[axis] = draw.dim()
    places = draw.spoil(places)
    node.take(draw.indices(places, shape[axis], node.dtype("Tind"), node.opset >= 11))
    node.take(draw.tensor(node.input(0).dtype, draw.spoil(places), -2, 2))
    reduction(node, draw)


@family.generator("GatherND ScatterND")
def tuples(node, draw):
    shape = draw.shape(1)
    node.maybe(batch_dims=draw.int(0, len(shape) - 1))
    batch = node.get("batch_dims", 0)
    end = draw.int(batch + 1, len(shape))
    places = draw.spoil(shape[:batch]) + draw.shape(0, 2, high=4)
    columns = [draw.indices(places, size, wrong=0.03) for size in shape[batch:end]]
    columns += columns[:1] * draw.chance(0.03)
    dtype = node.dtype()
    node.take(draw.tensor(dtype, shape, -9, 9), np.stack(columns, -1))
    node.take(draw.tensor(dtype, draw.spoil(places + shape[end:]), -2, 2))
    reduction(node, draw)


@family.generator("TensorScatter")
def tensor_scatter(node, draw):
    dtype, shape = node.dtype(), draw.shape(3)
    axis = draw.int(1, len(shape) - 1)
    node.maybe(
        axis=axis - draw.pick(0, len(shape)), mode=draw.pick("linear", "circular")
    )
    axis = node.get("axis", -2)
    update = list(shape)
    update[axis] = draw.int(min(shape[axis], 1), shape[axis])
    room = shape[axis] - update[axis] + 1
    room += 9 * (node.get("mode") == "circular")
    starts = draw.indices(draw.spoil(shape[:1]), room, negative=draw.chance(0.1))
    node.take(draw.tensor(dtype, shape), draw.tensor(dtype, draw.spoil(update, 0.08)))
    node.take(node.optional(starts, 0.8))


@family.generator("Compress")
def compress(node, draw):
    shape = draw.shape(1)
    x = draw.tensor(node.dtype(), shape, -9, 9)
    node.maybe(axis=draw.axis(len(shape), node.opset >= 11))
    size = shape[node.get("axis") % len(shape)] if "axis" in node.attributes else x.size
    length = draw.pick(size, size, size, draw.int(0, size + 1))
    node.take(x, draw.tensor("bool", [length]))


@family.generator("OneHot")
def one_hot(node, draw):
    # The peer has kernels for only a few of the combinations.
    types = draw.pick(
        ("int64", "int64", "int64"),
        ("int64", "int64", "float32"),
        ("float32", "float32", "float32"),
        ("int32", "float32", "int32"),
        (node.dtype("T1"), node.dtype("T2"), node.dtype("T3")),
    )
    shape, depth = draw.shape(0, 3), draw.dim()
    low = -depth - 1 if node.opset >= 11 else 0
    indices = draw.tensor("int64", shape, 0 if "u" in types[0] else low, depth + 1, 0)
    depth = np.full(draw.pick([], [1]), depth, types[1])
    values = draw.tensor(types[2], draw.spoil([2], 0.05))
    node.take(indices.astype(types[0]), depth, values)
    node.maybe(axis=draw.axis(len(shape) + 1))


@family.generator("Trilu")
def trilu(node, draw):
    shape = draw.shape(draw.pick(*[2] * 9, 1))
    k = draw.tensor("int64", [], -6, 6, special=0.05)
    node.take(draw.tensor(node.dtype(), shape, 1, 9), node.optional(k, 0.7))
    node.maybe(upper=draw.pick(0, 0, 1))


@family.generator("EyeLike")
def eye_like(node, draw):
    shape = draw.shape(1, 3) if draw.chance(0.05) else draw.shape(2, 2)
    node.take(draw.tensor(node.dtype("T1"), shape))
    node.maybe(k=draw.int(-6, 6), dtype=type_number(node.dtype("T2")))


@family.generator("ReverseSequence")
def reverse_sequence(node, draw):
    shape = draw.shape(2)
    if draw.chance():
        node.set(batch_axis=0, time_axis=1)
    batch, time = shape[node.get("batch_axis", 1)], shape[node.get("time_axis", 0)]
    lengths = draw.indices(draw.spoil([batch], 0.06), time + 1, negative=False)
    node.take(draw.tensor(node.dtype(), shape, -99, 99), lengths)


def one_hot_by_numpy(case):
    node = case.details.node
    indices, depth, values = node.inputs
    indices, depth, axis = indices.astype(int), int(depth.item()), node.get("axis", -1)
    if (
        depth < 1
        or values.shape != (2,)
        or not -indices.ndim - 1 <= axis <= indices.ndim
    ):
        return Failure("the node is not valid")
    is_hot = np.where(indices < 0, indices + depth, indices)[..., None] == np.arange(
        depth
    )
    return [np.moveaxis(values[is_hot.astype(int)], -1, axis)]


@formula
def triangle(node, x, k):
    require(x.ndim >= 2)
    return (np.triu if node.get("upper", 1) else np.tril)(x, np.clip(k, -999, 999))


@formula
def reversed_by_numpy(node, x, lengths):
    y = np.moveaxis(x, node.get("batch_axis", 1), 0).copy()
    require(
        lengths.shape == y.shape[:1]
        and (0 <= lengths).all()
        and (lengths <= y.shape[1]).all()
    )
    for sample, length in zip(y, lengths):
        sample[:length] = sample[:length][::-1].copy()
    return np.moveaxis(y, 0, node.get("batch_axis", 1))


@formula
def scattered_extremes(node, x, indices, updates):
    if node.op == "ScatterND":
        places = list(np.moveaxis(indices, -1, 0))
    else:
        places = list(np.indices(indices.shape))
        places[node.get("axis", 0)] = indices
    (np.minimum if node.get("reduction") == "min" else np.maximum).at(
        x, tuple(places), updates
    )
    return x


def has_tuple_out_of_range(node):
    indices = node.input(1)
    sizes = np.array(
        node.input(0).shape[node.get("batch_dims", 0) :][: indices.shape[-1]]
    )
    return (
        len(sizes) < indices.shape[-1]
        or ((indices < -sizes) | (indices >= sizes)).any()
    )


def selects_past_the_end(node):
    x, axis = node.input(0), node.get("axis")
    return node.input(1)[x.size if axis is None else x.shape[axis % x.ndim] :].any()


family.invalid(
    "Compress", "a condition that selects past the end", selects_past_the_end
)
family.excuse(
    "OneHot",
    "the peer lacks most types, refuses a scalar, and divides by zero on no indices",
    lambda node, theirs: (
        lacks_kernel(theirs) or node.input(0).ndim == 0 or crashed(theirs)
    ),
    one_hot_by_numpy,
)
family.excuse(
    "ReverseSequence",
    "the peer leaves a sample of length 0 unset",
    lambda node, _: (node.input(1) == 0).any(),
    reversed_by_numpy,
)
family.excuse(
    "Trilu",
    "the peer overflows on the most extreme diagonals",
    lambda node, _: node.input(1) is not None and abs(float(node.input(1))) > 2**62,
    triangle,
)
family.invalid("GatherND", "a wrong index of an empty slice", has_tuple_out_of_range)
family.excuse(
    "ScatterElements ScatterND",
    "whether the peer's extreme is NaN depends on where the NaN stands",
    lambda node, _: node.get("reduction") in ("min", "max") and has_nan(node),
    scattered_extremes,
)
