"""Calls to a coordinator."""

import hashlib
import queue
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import grpc

from muster._errors import BadInput, MusterError, Unreachable
from muster._messages import REFLECTION, Messages
from muster._transport import Endpoint
from muster._version import VERSION
from muster._wording import in_python

CHUNK_BYTES = 1 << 20

# Is given each call that a stream makes, and says whether to go on with it.
OnStream = Callable[[Any], bool]

_T = TypeVar("_T")
_FIRST_ANSWER_SECONDS = 10
_PAUSE_SECONDS = 0.2
_REQUESTS_AHEAD = 4
_AWAY = (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.CANCELLED)


def in_background(work: Callable[[], _T]) -> Callable[[], _T]:
    """Starts `work` on a thread, and returns a function that waits for its result.

    A KeyboardInterrupt within one of gRPC's calls can leave a lock held that stops the whole
    channel. So the user's thread waits only on SimpleQueues, which have no such lock.
    """
    outcome: queue.SimpleQueue[tuple[Any, Exception | None]] = queue.SimpleQueue()

    def run() -> None:
        try:
            outcome.put((work(), None))
        except Exception as error:
            outcome.put((None, error))

    def wait() -> Any:
        result, error = outcome.get()
        if error is not None:
            raise error
        return result

    threading.Thread(target=run, name="muster", daemon=True).start()
    return wait


class Connection:
    """Once the coordinator has answered, calls outlast its absence for `reconnect` seconds.

    Any thread may call it.
    """

    def __init__(self, endpoint: Endpoint, reconnect: float) -> None:
        self._endpoint = endpoint
        self._reconnect = reconnect
        self._closed = False
        self._headers: list[tuple[str, str]] = []
        self._channel: Any = None
        self._messages: Messages | None = None
        self._first_call = threading.RLock()

    def close(self) -> None:
        self._closed = True
        if self._channel is not None:
            self._channel.close()

    @property
    def messages(self) -> Messages:
        def ask(request: bytes) -> bytes:
            call = self._open().stream_stream(REFLECTION)
            return in_background(
                lambda: b"".join(call(iter([request]), _FIRST_ANSWER_SECONDS, self._headers))
            )()

        # Messages of two pools do not mix, so there must be just one.
        with self._first_call:
            try:
                self._messages = self._messages or Messages(ask)
            except grpc.RpcError as error:
                raise self._explain(error) from None
            return self._messages

    def call(self, method: str, **fields: Any) -> Any:
        """Calls a method of ClientService that is safe to repeat."""
        request = self.messages[f"{method}Request"](**fields)
        call = self._stub("unary_unary", "ClientService", method)
        return self._persist(lambda: call(request))

    def pause(self) -> None:
        """Waits for as long as is right between two calls that ask the same."""
        time.sleep(_PAUSE_SECONDS)

    def ingest(self, requests: Iterable[Any]) -> Any:
        """Draws the requests on this thread, to which a user's cursor may be bound."""
        waiting: queue.SimpleQueue[Any] = queue.SimpleQueue()
        room: queue.SimpleQueue[bool] = queue.SimpleQueue()  # False once the call has ended.
        for _ in range(_REQUESTS_AHEAD):
            room.put(True)
        call = self._stub("stream_unary", "ClientService", "Ingest")

        def drawn() -> Iterator[Any]:
            for request in iter(waiting.get, None):
                room.put(True)
                yield request

        def upload() -> Any:
            try:
                return call(drawn())
            except grpc.RpcError as error:
                raise self._explain(error) from None
            finally:
                room.put(False)

        try:
            answer = in_background(upload)
            for request in requests:
                if not room.get():
                    break
                waiting.put(request)
        finally:
            waiting.put(None)  # The coordinator drops an upload that ends before it is complete.
        return answer()

    def follow(self, method: str, request: Any, on_stream: OnStream) -> Iterator[Any]:
        """A stream's answers. If it breaks, it is called again with `request` as it is then."""
        away_since = None
        while True:
            stream = self._stub("unary_stream", "ClientService", method)(request)
            try:
                for news in stream if on_stream(stream) else ():
                    away_since = None
                    yield news
                return
            except grpc.RpcError as error:
                away_since = self._pause_or_raise(error, away_since)
            finally:
                stream.cancel()

    def read_events(self, job_id: str, on_stream: OnStream) -> Iterator[Any]:
        """Each of a job's events once, until it ends. An int among them is the step it is at."""
        request = self.messages["ReadEventsRequest"](job_id=job_id, follow=True)
        for news in self.follow("ReadEvents", request, on_stream):
            for event in news.events:
                request.after = event.seq
                yield event
            yield news.step

    def put_blob(self, path: Path) -> str:
        """Returns the file's digest."""

        def chunks() -> Iterator[bytes]:
            with path.open("rb") as file:
                yield from iter(partial(file.read, CHUNK_BYTES), b"")

        return self._put(chunks, path.stat().st_size)

    def put_bytes(self, blob: bytes) -> str:
        """Returns their digest."""
        starts = range(0, len(blob), CHUNK_BYTES)
        return self._put(lambda: (blob[start : start + CHUNK_BYTES] for start in starts), len(blob))

    def _put(self, chunks: Callable[[], Iterator[bytes]], size: int) -> str:
        hashed = hashlib.sha256()
        for chunk in chunks():
            hashed.update(chunk)
        request = partial(self.messages["PutBlobRequest"], digest=hashed.hexdigest(), bytes=size)
        call = self._stub("stream_unary", "BlobService", "PutBlob")
        self._persist(lambda: call(request(chunk=chunk) for chunk in chunks()))
        return hashed.hexdigest()

    def get_blob(self, digest: str) -> bytes:
        request = self.messages["GetBlobRequest"](digest=digest)
        call = self._stub("unary_stream", "BlobService", "GetBlob")
        blob = self._persist(lambda: b"".join(part.chunk for part in call(request)))
        if hashlib.sha256(blob).hexdigest() != digest:
            raise MusterError(f"blob {digest} arrived damaged")
        return blob

    def _open(self) -> Any:
        if self._closed:
            raise Unreachable("the cluster was closed, as muster.local's is when its block ends")
        with self._first_call:
            if self._channel is None:
                self._channel, token = self._endpoint.open()
                self._headers.append(("muster-caller", f"client/{VERSION}"))
                if token:
                    self._headers.append(("authorization", f"Bearer {token}"))
        return self._channel

    def _method(self, service: str, method: str) -> tuple[str, Any, Any]:
        request, response = self.messages[f"{method}Request"], self.messages[f"{method}Response"]
        return f"/muster.v1.{service}/{method}", request.SerializeToString, response.FromString

    def _stub(self, kind: str, service: str, method: str) -> Any:
        call = getattr(self._open(), kind)(*self._method(service, method))
        return partial(call, metadata=self._headers)

    def _persist(self, attempt: Callable[[], _T]) -> _T:
        away_since = None
        while True:
            try:
                return in_background(attempt)()
            except grpc.RpcError as error:
                away_since = self._pause_or_raise(error, away_since)

    def _pause_or_raise(self, error: Any, away_since: float | None) -> float:
        away_since = away_since or time.monotonic()
        if error.code() not in _AWAY or time.monotonic() - away_since >= self._reconnect:
            raise self._explain(error) from None
        self.pause()
        self._open()
        return away_since

    def _explain(self, error: Any) -> MusterError:
        code, details = error.code(), error.details()
        if code in (grpc.StatusCode.INVALID_ARGUMENT, grpc.StatusCode.NOT_FOUND):
            return BadInput(in_python(details))
        if code in (*_AWAY, grpc.StatusCode.DEADLINE_EXCEEDED):
            return self._endpoint.unreachable(details)
        return self._endpoint.refused(details)
