"""The service's settings, from flags or ``RETICENT_*`` variables."""

import re
from ipaddress import ip_address, ip_network
from pathlib import Path
from typing import Annotated, Any, Literal
from urllib.parse import urlsplit

from pydantic import BeforeValidator, Field, PositiveInt, field_validator
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from reticent.records import DEFAULT_RECORDS
from reticent.study.durations import Duration

ENVIRONMENT_PREFIX = "RETICENT_"

_ADDRESS = r"https?://[\w.:\[\]-]+(/[\w./~%-]*)?"


def _split_urls(value: Any) -> tuple[str, ...]:
    text = value if isinstance(value, str) else ",".join(value)
    return tuple(url.rstrip("/") for url in text.replace(",", " ").split())


def _split(value: Any) -> tuple[str, ...]:
    return tuple(name.lower() for name in _split_urls(value))


Names = Annotated[tuple[str, ...], NoDecode, BeforeValidator(_split)]


def is_secure(url: str) -> bool:
    """Whether nobody on the network can change what this address gives."""
    try:
        parts = urlsplit(url)
    except ValueError:
        return False
    host = parts.hostname or ""
    return _is_loopback(host) if parts.scheme == "http" else parts.scheme == "https" and bool(host)


def _is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ip_address(host).is_loopback
    except ValueError:
        return False


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix=ENVIRONMENT_PREFIX, env_ignore_empty=True)

    models: Path = Path("models")
    records: str = DEFAULT_RECORDS
    retention: Duration | None = None
    access_retention: Duration | None = None
    host: str = "127.0.0.1"
    port: int = Field(default=8000, ge=0, le=65535)
    workers: PositiveInt = 1

    root_path: str = ""
    keep_alive: PositiveInt = 75
    """Seconds. It must outlast a proxy's, or the proxy sends on connections that are closing."""
    trusted_proxies: Names = ()
    log_format: Literal["text", "json"] = "text"

    production: bool = False
    require_auth: bool = False
    oidc: Path | None = None
    allow_unauthenticated: bool = False
    allowed_hosts: Names = ()
    cors_origins: Names = ()
    cds_clients: Path | None = None
    fhir_servers: Annotated[tuple[str, ...], NoDecode, BeforeValidator(_split_urls)] = ()
    fhir_seconds: float = Field(default=5, gt=0, le=60)
    """For all that one hook fetches."""
    public_url: str | None = None
    tls_cert: Path | None = None
    tls_key: Path | None = None
    tls_client_ca: Path | None = None
    rate_limit: PositiveInt = 600_000
    """Requests in a minute, for one caller on one worker."""

    max_requests: PositiveInt = 512
    """In progress at once, in each of a worker's two lanes."""
    max_body_bytes: PositiveInt = 32 * 2**20
    max_upload_seconds: float = Field(default=60, gt=0, le=3600)
    max_upload_memory: int = Field(default=768 * 2**20, ge=2**28)
    """These two are for the process that reads one uploaded file."""
    max_patients: PositiveInt = 10_000
    max_transductive_patients: PositiveInt = 1_000
    max_explained: PositiveInt = 100
    max_details: PositiveInt = 100_000
    """Patients times pairs, in a request that asks for details. K classes count K / 2 times."""
    max_history: PositiveInt = 2_000_000
    """Earlier visits times the model's features, over all the patients of a request."""

    @field_validator("cors_origins")
    @classmethod
    def _each_named(cls, origins: tuple[str, ...]) -> tuple[str, ...]:
        if not all(re.fullmatch(r"https?://[^/*]+", origin) for origin in origins):
            raise ValueError("list each origin in full, such as https://ehr.example.org")
        return origins

    @field_validator("fhir_servers")
    @classmethod
    def _secure(cls, urls: tuple[str, ...]) -> tuple[str, ...]:
        if not all(re.fullmatch(_ADDRESS, url, re.ASCII) and is_secure(url) for url in urls):
            raise ValueError("list each base in full, such as https://ehr.example.org/api/FHIR/R4")
        return urls

    @field_validator("public_url")
    @classmethod
    def _absolute(cls, url: str | None) -> str | None:
        if url and not re.fullmatch(_ADDRESS, url):
            raise ValueError("expected an address such as https://reticent.example.org")
        return url and url.rstrip("/")

    @field_validator("root_path")
    @classmethod
    def _a_prefix(cls, path: str) -> str:
        if not re.fullmatch(r"(/[\w.~-]+)*", prefix := f"/{path.strip('/')}".rstrip("/"), re.ASCII):
            raise ValueError("expected a path such as /reticent")
        return prefix

    @field_validator("trusted_proxies")
    @classmethod
    def _networks(cls, proxies: tuple[str, ...]) -> tuple[str, ...]:
        try:
            list(map(ip_network, proxies))
        except ValueError:
            raise ValueError("list addresses or networks, such as 10.0.0.0/8") from None
        return proxies

    @property
    def demands_credentials(self) -> bool:
        """Whether they are needed even if the records hold no key."""
        return self.production or self.require_auth

    @property
    def may_be_open(self) -> bool:
        return not self.demands_credentials and (self.is_loopback or self.allow_unauthenticated)

    @property
    def is_loopback(self) -> bool:
        return _is_loopback(self.host)

    @property
    def listening_url(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{'https' if self.tls_cert else 'http'}://{host}:{self.port}{self.root_path}"

    @property
    def page_url(self) -> str | None:
        """Never taken from a request's Host, which its caller chooses."""
        return self.public_url or (self.listening_url if self.is_loopback else None)

    def as_environment(self) -> dict[str, str]:
        return {
            ENVIRONMENT_PREFIX + name.upper(): ",".join(v) if type(v) is tuple else str(v)
            for name, v in self.model_dump(exclude_none=True).items()
        }
