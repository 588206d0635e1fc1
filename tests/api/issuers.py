"""A stand-in for a provider on loopback, which signs whatever claims a test asks for."""

import json
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs

import jwt
from cryptography.hazmat.primitives.asymmetric import ec
from jwt.algorithms import ECAlgorithm

from tests.support import bearer

SIGNERS = {name: ec.generate_private_key(ec.SECP256R1()) for name in ("one", "two")}
ROLES = """
audience = "reticent"
name_claim = "preferred_username"
roles_claim = "realm_access.roles"
[roles.clinician]
rights = ["predict"]
models = ["clinic"]
[roles.researcher]
rights = ["records"]
models = ["paper"]
[roles."Safety officer"]
rights = ["records", "audit"]
"""


def key_set(*names):
    public = (ECAlgorithm.to_jwk(SIGNERS[n].public_key(), as_dict=True) | {"kid": n} for n in names)
    return {"keys": list(public)}


@contextmanager
def running_issuer(folder):
    """It serves its ``pages``, counts its ``calls``, and keeps what was ``posted``."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.calls.append(self.path)
            self.send_response(200 if self.path in server.pages else 302)
            self.send_header("Location", "/keys")
            self.end_headers()
            self.wfile.write(json.dumps(server.pages.get(self.path)).encode())

        def do_POST(self):
            server.posted = parse_qs(self.rfile.read(int(self.headers["Content-Length"])).decode())
            self.do_GET()

        def log_message(self, *_):
            pass

    def token(*roles, kid="one", signer=None, **changes):
        claims = {"iss": server.url, "aud": "reticent", "exp": time.time() + 300}
        claims |= {"preferred_username": "a.okafor", "realm_access": {"roles": roles}} | changes
        return bearer(jwt.encode(claims, SIGNERS[signer or kid], "ES256", {"kid": kid}))

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.url, server.calls, server.token = f"http://127.0.0.1:{server.server_port}", [], token
        server.discovery = {"issuer": server.url, "jwks_uri": f"{server.url}/keys"}
        server.pages = {
            "/.well-known/openid-configuration": server.discovery,
            "/keys": key_set("one"),
        }
        server.file = folder / "oidc.toml"
        server.file.write_text(f'issuer = "{server.url}"{ROLES}')
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()
