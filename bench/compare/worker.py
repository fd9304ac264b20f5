"""The loop of a peer's process. Its requests and replies are lines of JSON."""

import json
import statistics
import sys
import time
from collections.abc import Callable
from functools import cache
from pathlib import Path

import numpy as np

from bench.compare.ops import Tensor

Settings = dict[str, Callable[[], Tensor]]  # The ways to run one workload.


def median_seconds(call: Callable[[], Tensor], burst_seconds: float) -> float:
    def seconds() -> float:
        start = time.perf_counter()
        call()
        return time.perf_counter() - start

    # The first call fills the caches, unless it is too slow for that to matter.
    if (first := seconds()) > burst_seconds:
        return first
    times: list[float] = []
    deadline = time.perf_counter() + burst_seconds
    while not times or time.perf_counter() < deadline:
        times.append(seconds())
    return statistics.median(times)


def wait_for_idle_threads() -> None:
    """Thread pools spin after a call, which would slow the next contender."""
    nap_seconds, most_naps = 0.01, 100
    for _ in range(most_naps):
        before = time.process_time()
        time.sleep(nap_seconds)
        if time.process_time() - before < nap_seconds / 10:
            return
    raise RuntimeError("the peer's threads do not come to rest")


def serve(make_settings: Callable[[Path], Settings]) -> None:
    settings = cache(make_settings)
    for line in sys.stdin:
        reply: float | None = None
        match json.loads(line):
            case ["save", folder, path]:
                results = {
                    name: call() for name, call in settings(Path(folder)).items()
                }
                np.savez(path, **results)
            case ["time", folder, setting, seconds]:
                reply = median_seconds(settings(Path(folder))[setting], seconds)
        wait_for_idle_threads()
        print(json.dumps(reply), flush=True)
