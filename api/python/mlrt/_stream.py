"""Waiting for a started run, from a thread or from an event loop."""

import asyncio
import contextlib
import itertools
import weakref
from typing import Any, Self

from . import _native
from ._errors import Error

# How soon a waiting main thread gets to Python's signal handlers.
SIGNAL_SECONDS = 0.02


class _Listener:
    """Wakes the tasks of one event loop when their runs have news."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self._bell = _native.Bell()
        self._tokens = itertools.count()
        self._waiting: dict[int, asyncio.Event] = {}
        loop.add_reader(self._bell.fileno(), self._wake)

    def _wake(self) -> None:
        for token in self._bell.take_tokens():
            if event := self._waiting.get(token):
                event.set()

    async def wait(self, run: _native.Run) -> None:
        token = next(self._tokens)
        if not run.ring_on_news(self._bell, token):
            # A quick loop must not keep other tasks from their turn.
            return await asyncio.sleep(0)
        event = self._waiting[token] = asyncio.Event()
        try:
            await event.wait()
        finally:
            del self._waiting[token]


_listeners: weakref.WeakKeyDictionary[asyncio.AbstractEventLoop, _Listener]
_listeners = weakref.WeakKeyDictionary()


async def _news(run: _native.Run) -> None:
    loop = asyncio.get_running_loop()
    if loop not in _listeners:
        _listeners[loop] = _Listener(loop)
    await _listeners[loop].wait(run)


class Stream:
    """A loop's iterations as it runs, for `for` or `async for`.

    Each is a dict with one row of each streamed output. The loop waits for a
    slow reader. Closing or dropping the stream stops the run.
    """

    def __init__(self, run: _native.Run) -> None:
        self._run: _native.Run | None = run
        self._result: dict[str, Any] | None = None

    @property
    def result(self) -> dict[str, Any]:
        """All the run's outputs, once the stream has been read to its end."""
        if self._result is None:
            raise Error("the stream has no result: it was not read to its end")
        return self._result

    def _take(self, run: _native.Run) -> dict[str, Any] | None:
        """The iteration that is the news, or None if the news is the end."""
        iteration = run.take_iteration()
        if iteration is None and (outputs := run.take_outputs()) is not None:
            self._run, self._result = None, outputs
        return iteration

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> dict[str, Any]:
        try:
            while run := self._run:
                if run.wait_for_news(SIGNAL_SECONDS) and (row := self._take(run)):
                    return row
        except BaseException:
            self.close()
            raise
        raise StopIteration

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> dict[str, Any]:
        try:
            while run := self._run:
                await _news(run)
                if self._run and (row := self._take(run)):
                    return row
        except (Exception, asyncio.CancelledError):
            await self.aclose()
            raise
        raise StopAsyncIteration

    def _cancel(self) -> _native.Run | None:
        run, self._run = self._run, None
        if run:
            with contextlib.suppress(Error):  # A forked child has no run to stop.
                run.cancel()
                return run
        return None

    def close(self) -> None:
        """Stops the run, and returns once it has ended."""
        if run := self._cancel():
            while not run.wait_for_news(SIGNAL_SECONDS):
                pass

    async def aclose(self) -> None:
        """As close(), without blocking the event loop."""
        if run := self._cancel():
            await _news(run)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()
