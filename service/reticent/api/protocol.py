"""uvicorn's HTTP protocol with a limit on a request's head, which it would otherwise keep whole."""

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

MOST_HEAD_BYTES = 2**16

_BODY = (
    b'{"error":{"code":"headers_too_large","message":'
    b'"The address and the headers are over the limit of %d bytes.","problems":[]}}'
) % MOST_HEAD_BYTES
_REFUSAL = (
    b"HTTP/1.1 431 Request Header Fields Too Large\r\n"
    b"content-type: application/json\r\ncontent-length: %d\r\nconnection: close\r\n\r\n%b"
) % (len(_BODY), _BODY)


class LimitedProtocol(HttpToolsProtocol):
    """It counts the bytes since the parser last gave any body, so trailers have the limit too."""

    _held = 0

    def data_received(self, data: bytes) -> None:
        while data and not self.transport.is_closing():
            room = MOST_HEAD_BYTES - self._held
            part, data = data[:room], data[room:]
            self._held += len(part)
            super().data_received(part)
            if self._held >= MOST_HEAD_BYTES and not self.transport.is_closing():
                self.transport.write(_REFUSAL)
                self.transport.close()

    def on_headers_complete(self) -> None:
        self._held = 0
        super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._held = 0
        super().on_body(body)

    def on_message_complete(self) -> None:
        self._held = 0
        super().on_message_complete()
