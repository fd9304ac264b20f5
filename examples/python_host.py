"""Runs a recurrent network in three ways: python python_host.py rnn.onnx"""

import asyncio
import sys
from typing import Any

import numpy as np

import mlrt


def show(label: str, state: Any) -> None:
    print(label, *(f"{element:.3f}" for element in state))


async def run_prefixes(model: mlrt.Model, xs: Any) -> None:
    runs = [model.run_async({"xs": xs[:length]}) for length in (1, 2, 3)]
    for outputs in await asyncio.gather(*runs):
        show("prefix", outputs["last"])


def main(path: str) -> None:
    model = mlrt.load(path)
    xs = np.eye(3, dtype=np.float32)

    # Each step's state, while the loop is still running.
    for step in model.stream({"xs": xs}):
        show("state", step["states"])

    # One blocking run. Ctrl-C would stop it, as the timeout would.
    show("last", model.run({"xs": xs}, timeout=60)["last"])

    # Several runs at once, from an event loop.
    asyncio.run(run_prefixes(model, xs))


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(sys.argv[1])
