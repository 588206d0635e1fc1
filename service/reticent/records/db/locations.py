"""Where the records are said to be: a SQLite file, or PostgreSQL in either of libpq's forms."""

import re
from contextlib import suppress
from itertools import zip_longest
from pathlib import Path
from urllib.parse import quote, unquote

from sqlalchemy import URL, make_url
from sqlalchemy.exc import ArgumentError

from reticent.errors import StoreError, missing_extra

# As a file's name, such text would keep the records on this machine and put a password in the log.
_MEANT_FOR_POSTGRES = re.compile(
    r"^\s*postgres(ql)?(\+\w+)?:|(^|\s)(host|hostaddr|port|dbname|user|password|service)\s*="
)
_SCHEME = re.compile(r"^postgres(ql)?(\+\w+)?://")
_PASSWORD = re.compile(r"^(postgresql://[^:/@]*:)((?:(?!\?\w+=)[^@])*)@")
# No message quotes the location, or libpq's complaint about it, since either can hold the password.
_UNREADABLE = (
    "The records must be a file's path, or a URL such as postgresql://USER:PASSWORD@HOST/NAME."
)


def read_location(location: str) -> URL:
    if _MEANT_FOR_POSTGRES.search(location):
        return _postgres_url(_libpq_parameters(location.strip()))
    if "://" not in location:
        return URL.create("sqlite", database=str(Path(location).expanduser().absolute()))
    with suppress(ArgumentError, ValueError):
        url = make_url(location)
        if url.get_backend_name() == "sqlite" and url.database not in (None, "", ":memory:"):
            return read_location(str(url.database))
    raise StoreError(_UNREADABLE)


def name_of(url: URL) -> str:
    """Name the records for a message, with no password and no options."""
    if url.get_backend_name() == "sqlite":
        return str(url.database)
    hosts, ports = (str(url.query.get(key, "")).split(",") for key in ("host", "port"))
    servers = []
    for host, port in zip_longest(hosts, ports, fillvalue=""):
        address = f"[{host}]" if ":" in host else quote(host, safe="")
        servers.append(f"{address}:{port}" if port else address)
    user = f"{url.username}@" if url.username else ""
    return f"postgresql://{user}{','.join(servers)}/{url.database or ''}"


def _libpq_parameters(location: str) -> dict[str, str]:
    try:
        from psycopg import ProgrammingError
        from psycopg.conninfo import conninfo_to_dict
    except ImportError:
        raise StoreError(missing_extra("PostgreSQL", "postgres")) from None
    location = _SCHEME.sub("postgresql://", location)
    # libpq would end a password at a bare slash, and take its parts for a port and a database.
    location = _PASSWORD.sub(lambda m: f"{m[1]}{quote(unquote(m[2]), safe='')}@", location)
    try:
        return {key: str(value) for key, value in conninfo_to_dict(location).items()}
    except (ProgrammingError, UnicodeError):
        raise StoreError(_UNREADABLE) from None


def _postgres_url(parameters: dict[str, str]) -> URL:
    if any("@" in parameters.get(key, "") for key in ("host", "port", "dbname")):
        raise StoreError("In the records' URL, write a password's @ as %40.")
    hosts, ports = (parameters.get(key, "").split(",") for key in ("host", "port"))
    if not all(re.fullmatch(r"[0-9]{0,5}", port) for port in ports):
        raise StoreError(_UNREADABLE)
    if len(ports) not in (1, len(hosts)):
        raise StoreError("Give the records one port, or one for each host.")
    if len(ports) < len(hosts):  # SQLAlchemy wants one for each
        parameters["port"] = ",".join(ports * len(hosts))
    user, password, database = (parameters.pop(key, None) for key in ("user", "password", "dbname"))
    return URL.create("postgresql+psycopg", user, password, database=database, query=parameters)
