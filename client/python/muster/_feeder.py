"""Feeds jobs their live sources, on the threads that wait for those jobs and at exit.

A source is never read on a thread of this package's, since a cursor may be bound to its user's.
"""

import atexit
import logging
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from muster._connection import Connection, OnStream, in_background
from muster._errors import MusterError
from muster._live import LiveSource

_LOG = logging.getLogger("muster")
_MOST_ERROR_CHARACTERS = 1000
# Guards `_feeders`, and what pumps have taken. An interrupt in `with _changed` could leave it held.
_lock = threading.RLock()
_changed = threading.Condition(_lock)
_feeders: list["Feeder"] = []


class _Pump:
    """Takes a stream's answers in the background, so that a thread can wait for several."""

    def __init__(self, follow: Callable[[OnStream], Iterator[Any]]) -> None:
        self.items: deque[Any] = deque()
        self.ended = False
        self.error: Exception | None = None
        self._closed = False
        self._stream: Any = None
        threading.Thread(target=self._run, args=(follow,), name="muster", daemon=True).start()

    def close(self) -> None:
        self._closed = True
        if self._stream is not None:
            in_background(self._stream.cancel)

    def _on_stream(self, stream: Any) -> bool:
        self._stream = stream
        return not self._closed

    def _run(self, follow: Callable[[OnStream], Iterator[Any]]) -> None:
        try:
            for item in follow(self._on_stream):
                with _lock:
                    self.items.append(item)
                    _changed.notify_all()
        except Exception as error:
            self.error = error
        with _lock:
            self.ended = True
            _changed.notify_all()


class Feeder:
    """Feeds one job. `offer` has the fields of its next AddSegmentRequest that name it.

    Attributes:
        error: What the user's source raised, if anything.
    """

    def __init__(
        self, connection: Connection, source: LiveSource, offer: dict[str, Any], next_row: int
    ) -> None:
        self.source = source
        self.job_id = offer["job_id"]
        self.thread = threading.current_thread()
        self.error: Exception | None = None
        self._connection = connection
        self._offer = offer
        self._next_row = next_row
        self._unsent: dict[str, Any] | None = None  # The rest of an offer that is uploaded.
        self._busy = False
        request = connection.messages["FeedJobRequest"](job_id=self.job_id, feeder=offer["feeder"])
        self._wants = _Pump(partial(connection.follow, "FeedJob", request))
        with _lock:
            _feeders.append(self)
        # Handlers run in reverse, and those of PyTorch and multiprocessing end a loader's workers.
        atexit.unregister(feed_to_the_end)
        atexit.register(feed_to_the_end)

    def is_due(self) -> bool:
        """Call it with `_lock` held."""
        wants = self._wants
        while len(wants.items) > 1:
            wants.items.popleft()
        wanted = wants.items[0].wanted if wants.items else 0
        return not self._busy and (wants.ended or wanted >= self._offer["offer"])

    def feed(self) -> None:
        """Sends a segment if one is due, or closes the source if the job wants no more."""
        with _lock:
            if self not in _feeders or not self.is_due():
                return
            self._busy = True
        try:
            if self._wants.ended:
                self.close()
                return
            self._unsent = self._unsent or self._read()
            self._next_row = self._connection.call(
                "AddSegment", **self._offer, **self._unsent
            ).next_row
            self._offer["offer"] += 1
            self._unsent = None
        finally:
            with _lock:
                self._busy = False
                _changed.notify_all()

    def close(self) -> None:
        self._wants.close()
        self.source.close()
        with _lock:
            if self in _feeders:
                _feeders.remove(self)

    def _read(self) -> dict[str, Any]:
        try:
            return vars(self.source.send_next(self._next_row))
        except MusterError as error:
            why = str(error).removeprefix("train: ")
        except Exception as error:
            self.error, why = error, f"{type(error).__name__}: {error}"
        except BaseException:
            # The next wait begins the reading again, which an iterator does not allow.
            self.source.close()
            if isinstance(self.source.source, Iterator):
                self._unsent = {"error": "it was interrupted"}
            raise
        return {"error": why[:_MOST_ERROR_CHARACTERS].encode(errors="replace").decode()}


def _own_feeders(job_id: str) -> list[Feeder]:
    """The job's, and this thread's others: a job may be waiting for their workers."""
    with _lock:
        return [
            each
            for each in _feeders
            if each.job_id == job_id or each.thread is threading.current_thread()
        ]


def feed_once(job_id: str) -> None:
    for feeder in _own_feeders(job_id):
        feeder.feed()


def events_while_feeding(connection: Connection, job_id: str) -> Iterator[Any]:
    """What `Connection.read_events` gives. Between them this thread feeds its jobs."""
    events = _Pump(partial(connection.read_events, job_id))
    try:
        while True:
            with _lock:
                _changed.wait_for(
                    lambda: (
                        events.items
                        or events.ended
                        or any(each.is_due() for each in _own_feeders(job_id))
                    )
                )
                ended, news = events.ended, list(events.items)
                events.items.clear()
            yield from news
            if events.error:
                raise events.error
            if ended:
                break
            feed_once(job_id)
    finally:
        events.close()
    for feeder in _own_feeders(job_id):
        if feeder.job_id == job_id:
            feeder.close()


def feed_to_the_end() -> None:
    if hasattr(sys, "last_value"):  # The script has failed.
        return
    while _feeders:
        with _lock:
            _changed.wait_for(lambda: any(each.is_due() for each in _feeders))
        for feeder in list(_feeders):
            feeder.feed()
            if error := feeder.error:
                feeder.error = None
                _LOG.error(
                    "job %s will fail, because its source has", feeder.job_id, exc_info=error
                )
