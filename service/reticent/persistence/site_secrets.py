"""A site's secrets, which seal the digests that a model keeps of its patients.

Record numbers are few enough to try them all, so a bare digest hides nothing. Each secret is a file
that is named by its fingerprint. So two never compete for one name, whether they are made at the
same moment, restored or copied from another machine. See docs/reference/models.md.
"""

import base64
import hashlib
import os
import secrets
import tempfile
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from reticent.errors import ModelError
from reticent.persistence.versions import flush, write_private

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.ciphers.aead import AESSIV

FOLDER_VARIABLE, SUFFIX = "RETICENT_SECRETS", ".secret"
_SEALED = "sealed:"
_KEY_BYTES = 64


@dataclass(frozen=True)
class Secret:
    key: bytes = field(repr=False)

    @property
    def file_name(self) -> str:
        return self.fingerprint + SUFFIX

    @property
    def fingerprint(self) -> str:
        return hashlib.sha256(self.key).hexdigest()[:16]

    def seal(self, text: str) -> str:
        """AES-SIV (RFC 5297) needs no nonce, so training again gives the same model."""
        sealed = self._cipher().encrypt(text.encode(), None)
        return f"{_SEALED}{self.fingerprint}:{base64.b64encode(sealed).decode()}"

    def open(self, text: str) -> str:
        from cryptography.exceptions import InvalidTag

        try:
            return self._cipher().decrypt(base64.b64decode(text.rpartition(":")[2]), None).decode()
        except InvalidTag:
            raise ValueError("the sealed text was changed") from None

    def _cipher(self) -> "AESSIV":
        """Imported on first use, since it takes 6 MB that only a sealed model needs."""
        from cryptography.hazmat.primitives.ciphers.aead import AESSIV

        return AESSIV(self.key)


def secrets_folder() -> Path:
    named = os.environ.get(FOLDER_VARIABLE) or "~/.reticent-secrets"
    try:
        return Path(named).expanduser()
    except RuntimeError:  # a user without a home, whose models must still predict
        return Path("/", named)


def read_secrets(folder: Path) -> list[Secret]:
    """Return the sound ones, oldest first."""
    found = []
    with suppress(OSError):
        for path in folder.glob(f"*{SUFFIX}"):
            with suppress(OSError, ValueError):
                secret = Secret(bytes.fromhex(path.read_text("ascii")))
                if secret.file_name == path.name:
                    found.append((path.stat().st_mtime_ns, path.name, secret))
    return [secret for *_, secret in sorted(found)]


def current_secret() -> Secret:
    """Return the one that seals new models, which is the oldest. The first use makes it."""
    folder = secrets_folder()
    if found := read_secrets(folder):
        return found[0]
    secret = Secret(secrets.token_bytes(_KEY_BYTES))
    keep_secret(secret, folder)
    return secret


def keep_secret(secret: Secret, folder: Path) -> None:
    """Write it durably, for its owner alone, and out of git's sight."""
    try:
        if not os.access(folder, os.W_OK):
            with suppress(OSError):  # Docker leaves it empty and root's, if it mounts it first
                folder.rmdir()
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not any(folder.iterdir()):
            with suppress(FileExistsError):  # another first use came between
                write_private(folder / ".gitignore", b"*\n")
        with tempfile.TemporaryDirectory(prefix=".unfinished-", dir=folder) as scratch:
            staged = Path(scratch, secret.file_name)
            write_private(staged, f"{secret.key.hex()}\n".encode())
            staged.replace(folder / secret.file_name)
        flush(folder)
    except OSError as error:
        raise ModelError(
            f"Cannot keep the site's secret in {folder}: {error.strerror}. Make that folder "
            f"writable, or name another in {FOLDER_VARIABLE}."
        ) from None


def is_sealed(text: str) -> bool:
    return text.startswith(_SEALED)


def sealed(text: str) -> str:
    """Seal it, unless it is empty or sealed already."""
    return current_secret().seal(text) if text and not is_sealed(text) else text


def opened(text: str) -> str:
    """Undo ``sealed``. Without the secret, it stays sealed."""
    if is_sealed(text):
        for secret in read_secrets(secrets_folder()):
            if secret.file_name == secret_needed(text):
                return secret.open(text)
    return text


def secret_needed(text: str) -> str:
    """Return the name of the file that opens a sealed text."""
    return text.split(":")[1] + SUFFIX
