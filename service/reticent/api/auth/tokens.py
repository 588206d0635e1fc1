"""The signed tokens of CDS Hooks clients (CDS Hooks 2.0, Trusting CDS Clients)."""

import logging
import time
import tomllib
from collections.abc import Collection
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import Any, Self

import jwt
from cryptography.hazmat.primitives.asymmetric.ec import EllipticCurvePublicKey
from cryptography.hazmat.primitives.asymmetric.rsa import RSAPublicKey
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from reticent.errors import ReticentError, quoted
from reticent.records.credentials import spend_token
from reticent.records.store import Store
from reticent.schemas.features import Texts
from reticent.schemas.times import now
from reticent.serving.settings import Settings
from reticent.tables.files import decode, read_bytes

logger = logging.getLogger("reticent")

_ALGORITHMS = {
    "RSA": ["RS384", "RS256", "RS512", "PS256", "PS384", "PS512"],
    "EC": ["ES384", "ES256", "ES512"],
}
_CLOCK_AHEAD_SECONDS = 60
_LONGEST_LIFE_SECONDS = 3600
_LEAST_RSA_BITS = 2048
_MAX_FILE_BYTES = 2**20


class _Client(BaseModel):
    model_config = ConfigDict(extra="forbid")

    issuer: str
    keys: Path
    jku: Texts = ()
    audiences: Texts = ()


class _File(BaseModel):
    model_config = ConfigDict(extra="forbid")

    client: list[_Client] = Field(min_length=1)


@dataclass(frozen=True)
class Clients:
    """The trusted issuers, each with its public keys by id. No key is ever fetched."""

    issuers: dict[str, tuple[_Client, dict[str | None, jwt.PyJWK]]]
    base_url: str

    def __bool__(self) -> bool:
        return bool(self.issuers)

    @classmethod
    def read(cls, settings: Settings) -> Self:
        path = settings.cds_clients
        if path is None:
            return cls({}, "")
        if not settings.public_url and not settings.is_loopback:
            raise ReticentError(
                "Tokens name the address that they are for. Give it with --public-url."
            )
        try:
            clients = _File.model_validate(tomllib.loads(_text(path))).client
        except tomllib.TOMLDecodeError as error:
            raise ReticentError(f"{path.name} is not valid TOML: {error}.") from None
        except ValidationError as error:
            problems = (f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors())
            raise ReticentError(f"{path.name} is not valid. {'; '.join(problems)}.") from None
        issuers = {c.issuer: (c, _public_keys(path.parent / c.keys)) for c in clients}
        if len(issuers) < len(clients):
            raise ReticentError(f"{path.name} lists an issuer twice. Put its keys in one set.")
        return cls(issuers, settings.public_url or settings.own_url)

    def caller(self, token: str, paths: Collection[str], store: Store) -> str | None:
        """Return whose token this is, if it is new and good for one spelling of the path."""
        try:
            claims = self._verified(token, paths)
            # Kept for longer than it lives, in case the servers' clocks differ.
            forgotten = now() + timedelta(seconds=2 * _LONGEST_LIFE_SECONDS)
            if spend_token(store, claims["iss"], claims["jti"], forgotten):
                return f"cds:{claims['iss']}"
            cause = "it was used before"
        except _RefusedError as error:
            cause = str(error)
        except (jwt.PyJWTError, TypeError, ValueError, OverflowError, RecursionError) as error:
            cause = type(error).__name__  # whose message could quote the token
        logger.warning("Refused a CDS Hooks token: %s.", cause)
        return None

    def _verified(self, token: str, paths: Collection[str]) -> dict[str, Any]:
        header = jwt.get_unverified_header(token)
        issuer = jwt.decode(token, options={"verify_signature": False}).get("iss")
        if issuer not in self.issuers:
            raise _RefusedError("its issuer is not listed")
        client, keys = self.issuers[issuer]
        if (key := keys.get(header.get("kid"))) is None:
            raise _RefusedError(f"its kid is not among the keys of {quoted(client.issuer)}")
        if "jku" in header and header["jku"] not in client.jku:
            raise _RefusedError(f"its jku is not listed for {quoted(client.issuer)}")
        claims = jwt.decode(
            token,
            key.key,
            _ALGORITHMS[key.key_type or ""],
            options={"require": ["iss", "aud", "exp", "iat", "jti"]},
            audience=[*(self.base_url + path for path in paths), *client.audiences],
            leeway=_CLOCK_AHEAD_SECONDS,
        )
        life = claims["exp"] - time.time()
        if not 0 < life <= _LONGEST_LIFE_SECONDS + _CLOCK_AHEAD_SECONDS:
            raise _RefusedError("it has expired, or would live for over an hour")
        return claims


class _RefusedError(Exception):
    """With a message that is safe to log."""


def _text(path: Path) -> str:
    return decode(read_bytes(path, _MAX_FILE_BYTES), path)


def _public_keys(path: Path) -> dict[str | None, jwt.PyJWK]:
    try:
        keys = jwt.PyJWKSet.from_json(_text(path)).keys
    except (jwt.PyJWTError, ValueError, AttributeError, TypeError):
        raise ReticentError(f'{path.name} is not a JSON Web Key Set: {{"keys": [...]}}.') from None
    for key in keys:
        strong = isinstance(key.key, RSAPublicKey) and key.key.key_size >= _LEAST_RSA_BITS
        if not key.key_id or not (strong or isinstance(key.key, EllipticCurvePublicKey)):
            raise ReticentError(
                f"Every key in {path.name} needs a kid, and must be a public key: EC, or RSA of "
                f"at least {_LEAST_RSA_BITS} bits."
            )
    return {key.key_id: key for key in keys}
