"""A FHIR server on loopback that pages its searches, and misbehaves when told to.

Like a default Tomcat, it answers 400 to an address with a character that RFC 3986 does not allow.
"""

import json
import re
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlencode, urlsplit

from tests.ehr.charts import bundle

TOKEN = "secret-token-4711"
DROP, CUT = "no reply at all", "half a reply"
_INVALID = re.compile(r'[|^{}\[\]\\`"<>]|%(?![0-9A-Fa-f]{2})')


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server, began = self.server, time.perf_counter()
        server.calls.append((self.path, dict(self.headers)))
        path, query = urlsplit(self.path).path, dict(parse_qsl(urlsplit(self.path).query))
        reply = (400, {}, b"") if _INVALID.search(self.path) else server.interfere(path, query)
        if reply == DROP:
            return
        if reply == CUT:
            reply = 200, {"Content-Length": 100}, b'{"resourceType":'
        status, headers, content = reply or self._answer(path, query)
        body = content if isinstance(content, bytes) else json.dumps(content).encode()
        self.send_response(status)
        for name, value in {"Set-Cookie": "a=b", "Content-Length": len(body), **headers}.items():
            self.send_header(name, str(value))
        with suppress(OSError):  # the caller may have given up
            self.end_headers()
            self.wfile.write(body)
        server.seconds += time.perf_counter() - began

    def _answer(self, path, query):
        server, (kind, _, name) = self.server, path.removeprefix("/r4/").partition("/")
        if self.headers["Authorization"] != f"Bearer {TOKEN}":
            return 401, {}, {"resourceType": "OperationOutcome"}
        own = [r for r in server.resources if r["resourceType"] == kind]
        if name:
            return next(((200, {}, r) for r in own if r["id"] == name), (404, {}, {}))
        own = [r for r in own if r["subject"]["reference"] == f"Patient/{query['patient']}"]
        start = int(query.get("start", 0))
        end = start + server.page_size
        links = [{"relation": "previous", "url": server.url}] * bool(start)
        following = f"{server.next_base}/{kind}?{urlencode(query | {'start': end})}"
        links += [{"relation": "next", "url": following}] * (end < len(own))
        return 200, {}, bundle(*own[start:end], total=len(own), link=links)

    def log_message(self, *_):
        pass


@contextmanager
def fhir_server():
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.url = server.next_base = f"http://127.0.0.1:{server.server_port}/r4"
        server.resources, server.calls, server.page_size, server.seconds = [], [], 200, 0.0
        server.interfere = lambda path, query: None
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield server
        finally:
            server.shutdown()


def authorised(server, body, token=TOKEN):
    return body | {"fhirServer": server.url, "fhirAuthorization": {"access_token": token}}
