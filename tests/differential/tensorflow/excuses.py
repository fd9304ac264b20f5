"""The known ways for TensorFlow 2.19 to be wrong on a CPU, or to have no answer.

Each has a second oracle, which mlrt's answer must match.
"""

import re

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from tests.differential.harness import Excuse
from tests.differential.outcomes import Failure, failed, is_float
from tests.differential.tensorflow.peer import (
    run_peer_with_element_shapes,
    run_peer_without_halves,
)


def both_answer(_case, ours, theirs):
    return not failed(ours) and not failed(theirs)


def peer_says(pattern):
    return lambda _case, _ours, theirs: (
        failed(theirs) and re.search(pattern, theirs.message)
    )


def only_we_say(pattern):
    return lambda _case, ours, theirs: (
        failed(ours) and not failed(theirs) and re.search(pattern, ours.message)
    )


def operands(case):
    """The arrays of a model, in the order in which its nodes take them."""
    return list(case.details.feeds.values())


def windows(case, x, fill):
    """By NumPy, as [sample, place..., channel, tap...]."""
    attributes = case.details.attributes
    sizes, strides = attributes["ksize"], attributes["strides"]
    pads = np.reshape(attributes["explicit_paddings"] or [0, 0] * x.ndim, (-1, 2))
    if attributes["padding"] == "SAME":
        last = (np.array(x.shape) - 1) // strides * strides
        total = np.maximum(last + sizes - x.shape, 0)
        pads = np.stack([total // 2, total - total // 2], 1)
    padded = np.pad(x.astype(np.float64), pads, constant_values=fill)
    every = sliding_window_view(padded, sizes[1:-1], range(1, x.ndim - 1))
    return every[tuple(slice(0, None, stride) for stride in strides)]


def windowed(case):
    """A convolution or a pool. A NaN is skipped as TensorFlow's MaxPool skips it."""
    x, *weights = operands(case)
    taps = tuple(range(x.ndim, 2 * x.ndim - 2))
    if case.details.op == "Conv3D":
        y = np.einsum("ndhwcijk,ijkco->ndhwo", windows(case, x, 0), weights[0])
    elif case.details.op == "AvgPool3D":
        y = windows(case, x, 0).sum(taps) / windows(case, np.ones_like(x), 0).sum(taps)
    else:
        y = windows(case, np.where(np.isnan(x), -np.inf, x), -np.inf).max(taps)
    return [y.astype(x.dtype)]


def pools_other_than_numbers(case, ours, theirs):
    return both_answer(case, ours, theirs) and not np.isfinite(operands(case)[0]).all()


def strides_past_its_window(case, ours, theirs):
    attributes = case.details.attributes
    skips = np.greater(attributes["strides"], attributes["ksize"]).any()
    return both_answer(case, ours, theirs) and skips and attributes["padding"] == "SAME"


def empty_slices(case):
    """By NumPy, for tuples that pick slices of no elements."""
    arrays, op = operands(case), case.details.op
    if op == "ScatterNd":
        places, updates, shape = arrays[0], arrays[1], case.details.inputs[2]
        if not isinstance(shape, np.ndarray):  # It was packed from the first arrays.
            *shape, places, updates = arrays
        x = np.zeros(np.array(shape), updates.dtype)
    else:
        x, places = arrays[:2]
    if np.any((places < 0) | (places >= x.shape[: places.shape[-1]])):
        return Failure("an index is out of range")
    picked = x[tuple(np.moveaxis(places, -1, 0))]
    return [picked if "Gather" in op else x]


def checked_gather(case):
    """An error if an index is outside its axis, and otherwise no answer."""
    x, picks = operands(case)[:2]
    node = next(n for n in case.details.graph.node if n.op == case.details.op)
    axis = node.attr["batch_dims"].i if "batch_dims" in node.attr else 0
    if node.op == "GatherV2":
        axis = case.details.inputs[2]
    is_outside = np.any((picks < 0) | (picks >= x.shape[axis]))
    return Failure("an index is out of range") if is_outside else None


def checked_reverse(case):
    x, axes = operands(case)
    try:
        return [np.flip(x, tuple(axes))]
    except ValueError as error:
        return Failure(str(error))


def checked_updates(case):
    x, places, updates = operands(case)
    fits = updates.shape in ((), places.shape + x.shape[1:])
    return None if fits else Failure("the updates have the wrong shape")


def checked_groups(case):
    x, weights = operands(case)
    groups, rest = divmod(x.shape[-1], weights.shape[-2])
    fits = groups > 0 and rest == 0 and weights.shape[-1] % groups == 0
    return None if fits else Failure("the channels make no groups")


def exact_mean(case):
    """With Python's integers, rounded toward zero."""
    x, axes = operands(case)
    axes, keeps = tuple(axes.ravel()), case.details.attributes["keep_dims"]
    total = np.array(x.astype(object).sum(axes, keepdims=keeps), object)
    count = x.size // total.size
    means = [abs(n) // count * (1 if n > 0 else -1) for n in total.flat]
    return [np.array(means, x.dtype).reshape(total.shape)]


EXCUSES = [
    Excuse(
        None,
        "it rounds to f16 or bf16 at each step within an op; its f32 kernel decides",
        lambda case, *pair: case.details.has_halves and both_answer(case, *pair),
        run_peer_without_halves,
    ),
    Excuse(
        None,
        "it lacks a shape that a list's elements had or have; told it, it decides",
        peer_says("(not |non-|be )fully.defined"),
        run_peer_with_element_shapes,
    ),
    Excuse(
        ["Round"],
        "its kernel makes every integer 0, which tf.round() avoids by not calling it",
        lambda case, *_: not is_float(operands(case)[0].dtype),
        operands,
    ),
    Excuse(
        ["MaxPool", "MaxPool3D"],
        "it starts from a finite number, and in 3D a NaN makes it forget the greatest",
        pools_other_than_numbers,
        windowed,
    ),
    Excuse(
        ["AvgPool3D", "Conv3D", "MaxPool3D"],
        "with SAME and a stride past the window, it pads by a negative number",
        strides_past_its_window,
        windowed,
    ),
    Excuse(
        ["Mean"],
        "its sum of 64-bit integers wraps around",
        lambda case, *pair: (
            both_answer(case, *pair)
            and operands(case)[0].dtype in (np.int64, np.uint64)
        ),
        exact_mean,
    ),
    Excuse(
        ["SplitV"],
        "it takes no size of -1 for a single piece",
        peer_says("only one output.*output size: -1"),
        lambda case: operands(case)[:1],
    ),
    Excuse(
        None,
        "it refuses tuples that are in range, if the slices that they pick are empty",
        peer_says("params is empty|specified for empty output"),
        empty_slices,
    ),
    Excuse(
        ["Gather", "GatherV2", "ResourceGather"],
        "it checks no index if the result is empty",
        lambda case, ours, theirs: (
            only_we_say("index")(case, ours, theirs) and theirs[0].size == 0
        ),
        checked_gather,
    ),
    Excuse(
        ["ResourceGather"],
        "with batch_dims, an index out of range reads the rows of another batch",
        only_we_say("index"),
        checked_gather,
    ),
    Excuse(
        ["Conv3D"],
        "it does not check that the channels make whole groups, as Conv2D does",
        only_we_say("channels|groups"),
        checked_groups,
    ),
    Excuse(
        ["ReverseV2"],
        "it checks no axis of a scalar or an empty tensor",
        lambda case, ours, theirs: (
            only_we_say("axis")(case, ours, theirs) and theirs[0].size <= 1
        ),
        checked_reverse,
    ),
    Excuse(
        ["ResourceScatterAdd", "ResourceScatterSub", "ResourceScatterUpdate"],
        "it does not compare the updates with the rows, and may read past them",
        only_we_say("updates have shape"),
        checked_updates,
    ),
]
