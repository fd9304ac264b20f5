"""The operations that the workloads are written in, and their meaning in NumPy."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

Tensor = Any  # Each framework's own. All have + - * / % and @.
State = tuple[Tensor, ...]
ScanStep = Callable[..., tuple[State, Tensor]]
RepeatStep = Callable[..., State]


@dataclass(frozen=True)
class Ops:
    constant: Callable[[Any], Tensor]
    tanh: Callable[[Tensor], Tensor]
    sigmoid: Callable[[Tensor], Tensor]
    relu: Callable[[Tensor], Tensor]
    sqrt: Callable[[Tensor], Tensor]
    reshape: Callable[[Tensor, list[int]], Tensor]
    transpose: Callable[[Tensor], Tensor]
    gather: Callable[[Tensor, Tensor], Tensor]
    # These keep the axis that they are given.
    sum: Callable[[Tensor, int], Tensor]
    max: Callable[[Tensor, int], Tensor]
    # These work on the last axis.
    softmax: Callable[[Tensor], Tensor]
    argmax: Callable[[Tensor], Tensor]
    split: Callable[[Tensor, int], Any]
    # new_cache(most_rows, width), append(cache, row, index) and
    # mask(scores, index). Under XLA no shape may change, so a cache has all its
    # rows from the start, and `mask` hides the scores of those past `index`.
    new_cache: Callable[[int, int], Tensor]
    append: Callable[[Tensor, Tensor, Tensor], Tensor]
    mask: Callable[[Tensor, Tensor], Tensor]
    # repeat(step, count, state) sets state = step(i, *state) and returns the last.
    repeat: Callable[[RepeatStep, Tensor, State], State]
    # scan(step, state, inputs, dtype) sets state, y = step(state, *rows) for the
    # rows of the inputs, and stacks the ys, which are of that dtype.
    scan: Callable[[ScanStep, State, State, Any], Tensor]
    # map(function, inputs) stacks function(*rows).
    map: Callable[[Callable[..., Tensor], State], Tensor]


def numpy_ops() -> Ops:
    def repeat(step: RepeatStep, count: Tensor, state: State) -> State:
        for i in range(count):
            state = step(i, *state)
        return state

    def scan(step: ScanStep, state: State, inputs: State, dtype: Any) -> Tensor:
        ys = []
        for rows in zip(*inputs):
            state, y = step(state, *rows)
            ys.append(y)
        return np.array(ys, dtype)

    def softmax(x: Tensor) -> Tensor:
        powers = np.exp(x - x.max(-1, keepdims=True))
        return powers / powers.sum(-1, keepdims=True)

    return Ops(
        constant=np.asarray,
        tanh=np.tanh,
        sigmoid=lambda x: 1 / (1 + np.exp(-x)),
        relu=lambda x: np.maximum(x, 0),
        sqrt=np.sqrt,
        reshape=np.reshape,
        transpose=np.transpose,
        gather=lambda table, indices: table[indices],
        sum=lambda x, axis: x.sum(axis, keepdims=True),
        max=lambda x, axis: x.max(axis, keepdims=True),
        softmax=softmax,
        argmax=lambda x: x.argmax(-1),
        split=lambda x, parts: np.split(x, parts, -1),
        new_cache=lambda _, width: np.zeros((0, width), np.float32),
        append=lambda cache, row, _: np.vstack([cache, row]),
        mask=lambda scores, _: scores,
        repeat=repeat,
        scan=scan,
        map=lambda function, inputs: np.array(list(map(function, *inputs))),
    )
