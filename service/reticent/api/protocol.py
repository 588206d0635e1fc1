"""uvicorn's HTTP protocol, with limits on what a caller can make it keep, and for how long."""

import asyncio
from operator import attrgetter

import orjson
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

MOST_HEAD_BYTES = 2**16
MOST_CONNECTIONS = 2_000

_HEAD_SECONDS, _REPLY_SECONDS = 10, 60
_CHECK_SECONDS = 1.0
_MOST_PIPELINED = 32


def _refusal(status: bytes, code: str, message: str) -> bytes:
    body = orjson.dumps({"error": {"code": code, "message": message, "problems": []}})
    head = b"content-type: application/json\r\ncontent-length: %d\r\nconnection: close" % len(body)
    return b"HTTP/1.1 %b\r\n%b\r\n\r\n%b" % (status, head, body)


_TOO_LARGE = _refusal(
    b"431 Request Header Fields Too Large",
    "headers_too_large",
    f"The address and the headers are over the limit of {MOST_HEAD_BYTES} bytes.",
)


class LimitedProtocol(HttpToolsProtocol):
    """A connection looks at its own deadlines once a second, so that no request sets a timer."""

    _held = 0
    """Bytes since the parser last gave any body, so trailers have a head's limit too."""
    _is_receiving = True
    """Whether a request is on its way. A new connection owes one."""
    _since: float
    """When the caller's turn began."""
    _sent_at: float
    """When the caller was last seen to keep up with the replies."""

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._since = self._sent_at = self.loop.time()
        self._watch = self.loop.call_later(_CHECK_SECONDS, self._check)
        if len(self.connections) > MOST_CONNECTIONS:
            self._make_room()

    def connection_lost(self, exc: Exception | None) -> None:
        self._watch.cancel()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        while data and not self.transport.is_closing():
            room = MOST_HEAD_BYTES - self._held
            part, data = data[:room], data[room:]
            self._held += len(part)
            super().data_received(part)
            if self._held >= MOST_HEAD_BYTES and not self.transport.is_closing():
                self.transport.write(_TOO_LARGE)
                self.transport.close()

    def on_message_begin(self) -> None:
        if not self._is_receiving:
            self._is_receiving, self._since = True, self.loop.time()
        super().on_message_begin()

    def on_headers_complete(self) -> None:
        if len(self.pipeline) >= _MOST_PIPELINED:
            raise OverflowError  # which stops the parser, and uvicorn then answers 400
        self._held = 0
        super().on_headers_complete()
        self.headers = []  # or trailers would join the request's headers, after they were checked

    def on_body(self, body: bytes) -> None:
        self._held = 0
        super().on_body(body)

    def on_message_complete(self) -> None:
        self._held, self._is_receiving = 0, False
        super().on_message_complete()

    def on_response_complete(self) -> None:
        self._since = self.loop.time()
        super().on_response_complete()

    def resume_writing(self) -> None:
        self._sent_at = self.loop.time()
        super().resume_writing()

    @property
    def _is_answering(self) -> bool:
        """Meanwhile the application times the body."""
        return self.cycle is not None and not self.cycle.response_complete

    @property
    def _is_being_read(self) -> bool:
        return not (self.flow.write_paused or self.transport.get_write_buffer_size())

    def _check(self) -> None:
        self._watch = self.loop.call_later(_CHECK_SECONDS, self._check)
        now = self.loop.time()
        patience = _HEAD_SECONDS if self._is_receiving else self.timeout_keep_alive
        if self._is_being_read:
            self._sent_at = now
            if not self._is_answering and now > self._since + patience:
                self.transport.abort()
        elif now > self._sent_at + _REPLY_SECONDS:
            self.transport.abort()  # to close would wait for the caller to read the rest

    def _make_room(self) -> None:
        """Drop whoever has kept us waiting longest: the newest may be a clinician."""
        waiting = (
            each
            for each in self.connections
            if isinstance(each, LimitedProtocol)
            and (each._is_receiving or each.flow.write_paused or not each._is_answering)
        )
        slowest = min(waiting, key=attrgetter("_since"))
        self.connections.discard(slowest)
        slowest.transport.abort()
