"""Reticent as a hospital runs it: under a proxy's prefix, with a real provider on another site."""

import itertools
import shutil
import subprocess
import threading
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from tests.support import ROOT, free_port, lacking, serving

NODE_PREFIX = ROOT / ".venv-axe"
SETTINGS = """
audience = "reticent"
name_claim = "preferred_username"
[sign_in]
client_id = "reticent"
client_secret_file = "secret"
[roles.clinician]
rights = ["predict"]
[roles.officer]
rights = ["records", "audit"]
"""


@dataclass
class Hospital:
    url: str
    issuer: str
    records: Path
    replicas: list

    @property
    def log(self):
        return "".join(replica.log.read_text() for replica in self.replicas)


class _Proxy(BaseHTTPRequestHandler):
    """It strips the prefix, hides the host's name, and sends each request to the next replica."""

    def forward(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        headers = {name: value for name, value in self.headers.items() if name != "Host"}
        with closing(HTTPConnection("127.0.0.1", next(self.server.ports))) as connection:
            connection.request(self.command, self.path.removeprefix("/cds"), body, headers)
            reply = connection.getresponse()
            content = reply.read()
        self.send_response_only(reply.status)
        for name, value in reply.getheaders():
            if name != "transfer-encoding":
                self.send_header(name, value)
        with suppress(ConnectionError):  # the browser has gone on to another page
            self.end_headers()
            self.wfile.write(content)

    do_GET = do_POST = forward  # noqa: N815


class _ProxyServer(ThreadingHTTPServer):
    request_queue_size = 64  # a browser asks for the page's files all at once


@contextmanager
def _provider(page_url):
    if not (shutil.which("node") and (NODE_PREFIX / "node_modules/oidc-provider").exists()):
        lacking("oidc-provider is not installed; .ci/run shows how")
    port, script = free_port(), Path(__file__).with_name("provider.mjs")
    words = ["node", script, NODE_PREFIX, str(port), page_url]
    with subprocess.Popen(words, stdout=subprocess.PIPE, text=True) as node:
        try:
            assert "listening\n" in node.stdout
            yield f"http://localhost:{port}"
        finally:
            node.terminate()


@contextmanager
def running_hospital(folder, models):
    with _ProxyServer(("127.0.0.1", 0), _Proxy) as proxy, ExitStack() as stack:
        url = f"http://127.0.0.1:{proxy.server_port}/cds/"
        issuer = stack.enter_context(_provider(url))
        (folder / "oidc.toml").write_text(f'issuer = "{issuer}"{SETTINGS}')
        (folder / "secret").write_text("s3cret~+/ =\r\n")
        flags = "--oidc", "oidc.toml", "--public-url", url, "--root-path", "/cds"
        replicas = [
            stack.enter_context(serving(folder, "serve", "--models", models, *flags)) for _ in "12"
        ]
        proxy.ports = itertools.cycle(replica.port for replica in replicas)
        threading.Thread(target=proxy.serve_forever, args=(0.01,)).start()
        stack.callback(proxy.shutdown)
        yield Hospital(url, issuer, folder / "records/records.db", replicas)
