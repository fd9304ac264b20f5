"""Maps a model over a stream of inputs, on a pool of Ray actors.

for outputs in mlrt.ray.map(model, inputs, actors=8):
    ...
"""

import heapq
from collections import Counter
from collections.abc import Generator, Iterable, Mapping
from typing import Any, Unpack

import ray
from ray.exceptions import ObjectLostError, OutOfMemoryError, RayActorError, RayError

from ._errors import Error
from ._model import Model, RunOptions, check_count

__all__ = ["map"]

# An input that has lost this many actors is taken to be the cause.
MAX_ATTEMPTS = 4


class _Worker:
    def __init__(self, state: dict[str, Any]) -> None:
        self._model = Model.__new__(Model)
        self._model.__setstate__(state)

    def ready(self) -> None:
        pass

    def run(
        self, inputs: Mapping[str, Any], options: RunOptions
    ) -> dict[str, Any] | Exception:
        try:
            return self._model.run(inputs, **options)
        except Exception as error:  # noqa: BLE001 (raised in its turn)
            return error  # As a value, it keeps its type and its message.


class _Pool:
    """Gives each input to an idle actor, and again if that actor is lost.

    Ray could restart an actor and retry its calls. But they would then wait for
    good if the cluster had no more room, while other actors stood idle.
    """

    def __init__(
        self, model: Model, size: int, threads: int, options: RunOptions
    ) -> None:
        self._class = ray.remote(num_cpus=threads, scheduling_strategy="SPREAD")(
            _Worker
        )
        self._state = ray.put(model.__getstate__() | {"threads": threads})
        self._options = options
        self._idle: list[Any] = []
        # Each call's actor, and its input's index, or None for a probe.
        self._calls: dict[Any, tuple[Any, int | None]] = {}
        self._inputs: dict[int, Any] = {}
        self._queue: list[int] = []  # A heap, so that a retry goes first.
        self._attempts: Counter[int] = Counter()
        self._starts_left = self._max_failed_starts = size * MAX_ATTEMPTS
        self.results: dict[int, dict[str, Any] | Exception] = {}
        for _ in range(size):
            self._start_actor()

    def _start_actor(self) -> None:
        self._probe(self._class.remote(self._state))

    def _probe(self, actor: Any) -> None:
        """The actor gets no input until it has answered."""
        self._calls[actor.ready.remote()] = actor, None

    def add(self, index: int, inputs: Mapping[str, Any]) -> None:
        # A copy, as the caller may fill the same arrays with the next input.
        self._inputs[index] = ray.put(inputs)
        heapq.heappush(self._queue, index)

    def advance(self, *, block: bool) -> None:
        """Collects the calls that have ended, and gives their actors more."""
        if block:
            ray.wait(list(self._calls))
        ended, _ = ray.wait(list(self._calls), num_returns=len(self._calls), timeout=0)
        survived = [self._collect(call) for call in ended]
        # Idle actors may have died with a lost one, and must not use up attempts.
        while self._idle and not all(survived):
            self._probe(self._idle.pop())
        while self._idle and self._queue:
            actor, index = self._idle.pop(0), heapq.heappop(self._queue)
            call = actor.run.remote(self._inputs[index], self._options)
            self._calls[call] = actor, index

    def _collect(self, call: Any) -> bool:
        """Returns whether the call's actor survived."""
        actor, index = self._calls.pop(call)
        try:
            result = ray.get(call)
        except (RayActorError, OutOfMemoryError, ObjectLostError) as lost:
            ray.kill(actor)
            self._note_loss(index, lost)
            self._start_actor()
            return False
        except RayError as error:  # Such as an input that cannot be unpickled.
            result = error
        self._idle.append(actor)
        if index is None:
            self._starts_left = self._max_failed_starts
        else:
            self._finish(index, result)
        return True

    def _note_loss(self, index: int | None, lost: Exception) -> None:
        if index is None:
            self._starts_left -= 1
            if self._starts_left == 0:
                raise Error(f"the actors cannot start: {lost}") from lost
            return
        self._attempts[index] += 1
        if self._attempts[index] < MAX_ATTEMPTS:
            heapq.heappush(self._queue, index)
        else:
            self._finish(index, Error(f"{MAX_ATTEMPTS} actors were lost: {lost}"))

    def _finish(self, index: int, result: dict[str, Any] | Exception) -> None:
        if isinstance(result, Exception):
            result.add_note(f"This was item {index} of the inputs.")
        self.results[index] = result
        del self._inputs[index], self._attempts[index]

    def close(self) -> None:
        if ray.is_initialized():
            for actor in self._idle + [actor for actor, _ in self._calls.values()]:
                ray.kill(actor)


def map(
    model: Model,
    inputs: Iterable[Mapping[str, Any]],
    *,
    actors: int,
    threads: int = 1,
    max_in_flight: int | None = None,
    **options: Unpack[RunOptions],
) -> Generator[dict[str, Any], None, None]:
    """Yields `model.run(item, **options)` for each item of `inputs`, in order.

    Each actor takes `threads` CPUs. At most `max_in_flight` items, by default
    twice `actors`, have been read and not yet yielded. An error comes in its
    item's turn, and ends the map. The actors end with the generator.
    """
    actors, threads = check_count("actors", actors), check_count("threads", threads)
    if options.get("stats") is not None:
        raise TypeError("map() takes no stats, as its runs are in other processes")
    window = check_count(
        "max_in_flight", 2 * actors if max_in_flight is None else max_in_flight
    )

    def results() -> Generator[dict[str, Any], None, None]:
        source = iter(inputs)
        pool = _Pool(model, actors, threads, options)
        read = given = 0
        has_more = True
        try:
            while has_more or given < read:
                if given in pool.results:
                    result = pool.results.pop(given)
                    given += 1
                    if isinstance(result, Exception):
                        raise result
                    yield result
                elif has_more and read - given < window:
                    try:
                        pool.add(read, next(source))
                    except StopIteration:
                        has_more = False
                        continue
                    except Exception as error:  # noqa: BLE001 (raised in its turn)
                        pool.results[read], has_more = error, False
                    read += 1
                    pool.advance(block=False)
                else:
                    pool.advance(block=True)
        finally:
            pool.close()

    return results()
