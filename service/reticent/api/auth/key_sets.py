"""Public keys that sign tokens: from a file or an address, and read again as they rotate."""

import logging
import math
import threading
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import jwt
import orjson
from cryptography.hazmat.primitives.asymmetric.ec import EllipticCurvePublicKey
from cryptography.hazmat.primitives.asymmetric.rsa import RSAPublicKey

from reticent.api.auth.fetching import MOST_BYTES, fetch
from reticent.errors import ReticentError
from reticent.tables.files import decode, read_bytes

logger = logging.getLogger("reticent")

CLOCK_AHEAD_SECONDS = 60
_ALGORITHMS = {
    "RSA": ["RS384", "RS256", "RS512", "PS256", "PS384", "PS512"],
    "EC": ["ES384", "ES256", "ES512"],
}
Keys = dict[str | None, jwt.PyJWK]

_LEAST_RSA_BITS = 2048
_FILE_SECONDS = 1
_FRESH_SECONDS, _RETRY_SECONDS, _USABLE_SECONDS = 300, 5, 86_400


class KeysUnavailableError(ReticentError):
    """No token can be judged, so none is at fault."""


class KeySet:
    """Read again every five minutes, and sooner for a key that is unknown. Threads may share it.

    While the source is down the last keys serve for a day, so that its outage is not the clinic's.
    """

    def __init__(self, read: Callable[[], Keys], *, local: bool = False) -> None:
        """A ``local`` file is cheap to read, so a change to it counts within a second."""
        self._read, self._reading, self._local = read, threading.Lock(), local
        self._keys: Keys = {}
        self._read_at = self._tried_at = -math.inf

    def load(self) -> Keys:
        self._keys, self._read_at = self._read(), time.monotonic()
        return self._keys

    def find(self, kid: str | None) -> jwt.PyJWK | None:
        known = kid in self._keys and self._age <= _USABLE_SECONDS
        due = not known or self._local or self._age > _FRESH_SECONDS
        # With a key that was good a moment ago, nobody waits for another thread's reading.
        if due and self._reading.acquire(blocking=not known):
            try:
                self._try_again()
            finally:
                self._reading.release()
        if self._age > _USABLE_SECONDS:
            raise KeysUnavailableError("The issuer's keys cannot be had. The log says why.")
        return self._keys.get(kid)

    @property
    def _age(self) -> float:
        return time.monotonic() - self._read_at

    def _try_again(self) -> None:
        """Seldom enough that made-up key ids cannot turn the service against the issuer."""
        if time.monotonic() >= self._tried_at + (_FILE_SECONDS if self._local else _RETRY_SECONDS):
            try:
                self.load()
            except ReticentError as error:
                logger.error("%s", error)
            self._tried_at = time.monotonic()


def claims_of(token: str, key: jwt.PyJWK, required: list[str], **expected: Any) -> dict[str, Any]:
    """Verify a token by the algorithms of its key's type, whichever one its header names."""
    algorithms = _ALGORITHMS[key.key_type or ""]
    return jwt.decode(
        token, key.key, algorithms, {"require": required}, leeway=CLOCK_AHEAD_SECONDS, **expected
    )


def text_of(path: Path) -> str:
    return decode(read_bytes(path, MOST_BYTES), path)


def key_file(path: Path) -> KeySet:
    keys = KeySet(partial(_keys_in_file, path), local=True)
    if not keys.load():
        raise ReticentError(f"{path.name} holds no key.")
    return keys


def _keys_in_file(path: Path) -> Keys:
    keys = _parsed(text_of(path), path.name)
    if not all(map(_is_sound, keys)):
        raise ReticentError(
            f"Every key in {path.name} needs a kid, and must be a public key: EC, or RSA of "
            f"at least {_LEAST_RSA_BITS} bits."
        )
    return {key.key_id: key for key in keys}


def keys_at(url: str) -> Keys:
    """An issuer may publish keys of other kinds and for other uses, which are passed over."""
    keys = _parsed(fetch(url), url)
    return {key.key_id: key for key in keys if _is_sound(key) and key.public_key_use != "enc"}


def _parsed(text: str | bytes, name: str) -> list[jwt.PyJWK]:
    try:
        found = orjson.loads(text)
        # PyJWT refuses an empty set, but that is how an issuer withdraws its last key.
        return [] if found.get("keys") == [] else jwt.PyJWKSet.from_dict(found).keys
    except (jwt.PyJWTError, ValueError, AttributeError, TypeError):
        raise ReticentError(f'{name} is not a JSON Web Key Set: {{"keys": [...]}}.') from None


def _is_sound(key: jwt.PyJWK) -> bool:
    strong = isinstance(key.key, RSAPublicKey) and key.key.key_size >= _LEAST_RSA_BITS
    return bool(key.key_id) and (strong or isinstance(key.key, EllipticCurvePublicKey))
