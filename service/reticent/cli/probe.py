"""The container's health check: ``python -m reticent.cli.probe``.

It runs every few seconds, so it loads only the standard library and reads the variables itself.
"""

import os
import socket
import ssl
import sys
from http.client import HTTPConnection, HTTPException, HTTPSConnection

_PATIENCE_SECONDS = 4
_LOOPBACK_FOR = {"": "127.0.0.1", "0.0.0.0": "127.0.0.1", "::": "::1"}


def _setting(name: str) -> str:
    return os.environ.get(f"RETICENT_{name}", "")


def _connection(host: str, port: int) -> HTTPConnection:
    if not _setting("TLS_CERT"):
        return HTTPConnection(host, port, timeout=_PATIENCE_SECONDS)
    # The certificate bears the public name, not this address, and nothing secret is sent.
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    return HTTPSConnection(host, port, timeout=_PATIENCE_SECONDS, context=context)


def main() -> None:
    host = _LOOPBACK_FOR.get(_setting("HOST"), _setting("HOST"))
    port = int(_setting("PORT") or 8000)
    try:
        if _setting("TLS_CLIENT_CA"):  # without a client certificate, this is all there is to see
            socket.create_connection((host, port), _PATIENCE_SECONDS).close()
            return
        connection = _connection(host, port)
        connection.request("GET", "/health/ready")
        reply = connection.getresponse()
        if reply.status != 200:
            sys.exit(f"Not ready: {reply.read().decode(errors='replace')}")
    except (OSError, HTTPException) as error:
        sys.exit(f"No answer on {host}, port {port}: {error}")


if __name__ == "__main__":
    main()
