"""JAX, as a worker process."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import jax  # type: ignore[import-not-found]

from bench.compare.ops import Ops, ScanStep, State, Tensor
from bench.compare.worker import Settings, serve
from bench.compare.workloads import Tensors, Workload


def jax_ops(unroll: int = 1, vectorize: bool = False) -> Ops:
    lax, jnp = jax.lax, jax.numpy

    def scan(step: ScanStep, state: State, inputs: State, _: object = None) -> Tensor:
        return lax.scan(lambda s, rows: step(s, *rows), state, inputs, unroll=unroll)[1]

    def map_rows(function: Callable[..., Tensor], inputs: State) -> Tensor:
        if vectorize:
            return jax.vmap(function)(*inputs)
        return scan(lambda _, *rows: ((), function(*rows)), (), inputs)

    return Ops(
        constant=jnp.asarray,
        tanh=jnp.tanh,
        sigmoid=jax.nn.sigmoid,
        relu=jax.nn.relu,
        sqrt=jnp.sqrt,
        reshape=jnp.reshape,
        transpose=jnp.transpose,
        gather=lambda table, indices: table[indices],
        sum=partial(jnp.sum, keepdims=True),
        max=partial(jnp.max, keepdims=True),
        softmax=jax.nn.softmax,
        argmax=partial(jnp.argmax, axis=-1),
        split=partial(jnp.split, axis=-1),
        new_cache=lambda *shape: jnp.zeros(shape, jnp.float32),
        append=partial(lax.dynamic_update_slice_in_dim, axis=0),
        mask=lambda scores, i: jnp.where(jnp.arange(scores.size) > i, -jnp.inf, scores),
        repeat=lambda step, count, state: lax.fori_loop(
            0, count, lambda i, s: step(i, *s), state
        ),
        scan=scan,
        map=map_rows,
    )


def run(function: Callable[[Tensors], Tensor], inputs: Tensors) -> Tensor:
    return function(inputs).block_until_ready()


def settings(folder: Path) -> Settings:
    workload = Workload.load(folder)
    inputs = jax.device_put(workload.inputs)
    choices = {"jit": jax_ops(), "unroll=4": jax_ops(unroll=4)}
    if workload.name.endswith("_map"):
        choices["vmap"] = jax_ops(vectorize=True)
    return {
        name: partial(run, jax.jit(partial(workload.apply, ops)), inputs)
        for name, ops in choices.items()
    }


if __name__ == "__main__":
    jax.config.update("jax_enable_x64", True)
    # The caller waits for the result anyway, so this saves a thread switch.
    jax.config.update("jax_cpu_enable_async_dispatch", False)
    serve(settings)
