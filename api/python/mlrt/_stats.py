"""What a run reports of itself."""

from dataclasses import dataclass

from . import _native


@dataclass
class RunStats:
    """A run that is given one as `stats` fills it in as it ends, even by failing."""

    seed: int = 0  # As the run's `seed`, it repeats the run.
    peak_memory: int = 0  # Bytes, as `max_memory` counts them.
    iterations: int = 0  # Of all loops. A block of iterations counts once.
    queue_time: float = 0.0  # Seconds spent waiting for its first thread.


def fill(stats: RunStats | None, ended: _native.Run) -> None:
    if stats is not None:
        stats.seed, stats.peak_memory, stats.iterations, stats.queue_time = (
            ended.stats()
        )
