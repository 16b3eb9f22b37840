"""Calls to a coordinator."""

import hashlib
import queue
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import grpc

from muster._errors import BadInput, MusterError, Unreachable
from muster._messages import REFLECTION, Messages
from muster._transport import Endpoint
from muster._version import VERSION

CHUNK_BYTES = 1 << 20

# Is given each call that a stream makes, and says whether to go on with it.
OnStream = Callable[[Any], bool]

_T = TypeVar("_T")
_FIRST_ANSWER_SECONDS = 10
_PAUSE_SECONDS = 0.2
_AWAY = (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.CANCELLED)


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
            answers = call(iter([request]), _FIRST_ANSWER_SECONDS, self._headers)
            return b"".join(answers)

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

    def ingest(self, requests: Iterable[Any]) -> Any:
        """Draws the requests on this thread, to which a user's cursor may be bound."""
        waiting: queue.Queue[Any] = queue.Queue(4)
        call = self._open().stream_unary(*self._method("ClientService", "Ingest"))
        upload = call.future(iter(waiting.get, None), metadata=self._headers)

        def send(request: Any) -> bool:
            while not upload.done():
                with suppress(queue.Full):
                    waiting.put(request, timeout=_PAUSE_SECONDS)
                    return True
            return False

        try:
            if all(map(send, requests)):
                send(None)
            if error := upload.exception():
                raise self._explain(error)
            return upload.result()
        finally:
            upload.cancel()
            with suppress(queue.Empty):
                waiting.get_nowait()
            waiting.put(None)  # Ends the thread on which gRPC sends.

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
        """Each of a job's events once, until it ends."""
        request = self.messages["ReadEventsRequest"](job_id=job_id, follow=True)
        for news in self.follow("ReadEvents", request, on_stream):
            for event in news.events:
                request.after = event.seq
                yield event

    def put_blob(self, path: Path) -> str:
        """Returns the file's digest."""

        def chunks() -> Iterator[bytes]:
            with path.open("rb") as file:
                yield from iter(partial(file.read, CHUNK_BYTES), b"")

        hashed = hashlib.sha256()
        for chunk in chunks():
            hashed.update(chunk)
        request = partial(
            self.messages["PutBlobRequest"], digest=hashed.hexdigest(), bytes=path.stat().st_size
        )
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
                return attempt()
            except grpc.RpcError as error:
                away_since = self._pause_or_raise(error, away_since)

    def _pause_or_raise(self, error: Any, away_since: float | None) -> float:
        away_since = away_since or time.monotonic()
        if error.code() not in _AWAY or time.monotonic() - away_since >= self._reconnect:
            raise self._explain(error) from None
        time.sleep(_PAUSE_SECONDS)
        self._open()
        return away_since

    def _explain(self, error: Any) -> MusterError:
        code, details = error.code(), error.details()
        if code in (grpc.StatusCode.INVALID_ARGUMENT, grpc.StatusCode.NOT_FOUND):
            return BadInput(details)
        if code in (*_AWAY, grpc.StatusCode.DEADLINE_EXCEEDED):
            return self._endpoint.unreachable(details)
        return self._endpoint.refused(details)
