"""TensorFlow, as a worker process. With --xla, its functions use jit_compile."""

import sys
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import tensorflow as tf  # type: ignore[import-untyped]

from bench.compare.ops import Ops, RepeatStep, ScanStep, State, Tensor
from bench.compare.worker import Settings, serve
from bench.compare.workloads import Tensors, Workload


def tensorflow_ops(window: int = 10) -> Ops:
    def repeat(step: RepeatStep, count: Tensor, state: State) -> State:
        first = tf.zeros_like(count)
        shapes = [
            tf.TensorShape([size or None for size in x.shape])  # An empty cache grows.
            if tf.is_tensor(x)
            else tf.TensorShape(None)
            for x in (first, *state)
        ]
        _, *last = tf.while_loop(
            lambda i, *_: i < count,
            lambda i, *state: (i + 1, *step(i, *state)),
            (first, *state),
            tuple(shapes),
            parallel_iterations=window,
        )
        return tuple(last)

    def scan(step: ScanStep, state: State, inputs: State, dtype: Any) -> Tensor:
        def write_row(i: Tensor, ys: Tensor, *state: Tensor) -> State:
            new_state, y = step(state, *(x[i] for x in inputs))
            return ys.write(i, y), *new_state

        count = inputs[0].shape[0]
        return repeat(write_row, count, (tf.TensorArray(dtype, count), *state))[
            0
        ].stack()

    return Ops(
        constant=tf.constant,
        tanh=tf.tanh,
        sigmoid=tf.sigmoid,
        relu=tf.nn.relu,
        sqrt=tf.sqrt,
        reshape=tf.reshape,
        transpose=tf.transpose,
        gather=tf.gather,
        sum=partial(tf.reduce_sum, keepdims=True),
        max=partial(tf.reduce_max, keepdims=True),
        softmax=tf.nn.softmax,
        argmax=partial(tf.argmax, axis=-1),
        split=partial(tf.split, axis=-1),
        new_cache=lambda _, width: tf.zeros((0, width)),
        append=lambda cache, row, _: tf.concat([cache, row], 0),
        mask=lambda scores, _: scores,
        repeat=repeat,
        scan=scan,
        map=lambda function, inputs: tf.map_fn(
            lambda rows: function(*rows),
            inputs,
            parallel_iterations=window,
            fn_output_signature=tf.float32,
        ),
    )


def with_fixed_shapes(ops: Ops) -> Ops:
    return replace(
        ops,
        new_cache=lambda *shape: tf.zeros(shape),
        append=lambda cache, row, i: tf.tensor_scatter_nd_update(cache, [[i]], row),
        mask=lambda scores, i: tf.where(
            tf.range(scores.shape[1], dtype=i.dtype) > i, float("-inf"), scores
        ),
    )


def vectorized_map(function: Callable[..., Tensor], inputs: State) -> Tensor:
    return tf.vectorized_map(lambda rows: function(*rows), inputs)


def settings(folder: Path, xla: bool) -> Settings:
    workload = Workload.load(folder)
    inputs = {name: tf.constant(x) for name, x in workload.inputs.items()}

    def trace(ops: Ops, executor: str = "") -> Callable[[], Tensor]:
        def apply(inputs: Tensors) -> Tensor:
            return workload.apply(ops, inputs)

        function = tf.function(apply, autograph=False, jit_compile=xla)

        def call() -> Tensor:
            with tf.experimental.function_executor_type(executor):
                return function(inputs)

        return call if executor else partial(function, inputs)

    ops = tensorflow_ops()
    if xla:
        ops = with_fixed_shapes(ops)
        calls = {"jit_compile": trace(ops)}
    else:
        calls = {f"parallel_iterations={n}": trace(tensorflow_ops(n)) for n in (1, 32)}
        calls["single-threaded executor"] = trace(ops, "SINGLE_THREADED_EXECUTOR")
    # XLA has no kernel for the list ops that a vectorized inner loop turns into.
    if workload.name.endswith("_map") and not (xla and workload.name == "ragged_map"):
        calls["vectorized_map"] = trace(replace(ops, map=vectorized_map))
    return calls


if __name__ == "__main__":
    tf.get_logger().setLevel("ERROR")
    serve(partial(settings, xla="--xla" in sys.argv))
