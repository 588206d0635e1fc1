"""Keeping other sites' pages from using a service without keys, through a user's browser."""

from functools import lru_cache
from ipaddress import ip_address
from urllib.parse import urlsplit

from starlette.requests import Request

from reticent.serving.errors import ApiError
from reticent.serving.settings import Settings


def refuse_foreign_pages(request: Request, settings: Settings) -> None:
    host, origin = request.headers.get("host", ""), request.headers.get("origin")
    # A site can point its own name at this address, and then counts as the same origin.
    if not _is_ours(host, settings.allowed_hosts, settings.public_url):
        raise ApiError(
            403,
            "foreign_host",
            "A service without keys answers only at localhost or an IP address. Create a key, "
            "or list this name in RETICENT_ALLOWED_HOSTS.",
        )
    if origin is None:  # as for an image or a link
        foreign = request.headers.get("sec-fetch-site") in ("cross-site", "same-site")
    else:
        own = (f"http://{host}", f"https://{host}", _origin_of(settings.public_url))
        foreign = origin not in (*own, *settings.cors_origins)
    if foreign:
        message = "Pages of other sites may not call this service. See RETICENT_CORS_ORIGINS."
        raise ApiError(403, "foreign_origin", message)


@lru_cache(maxsize=32)
def _is_ours(host: str, allowed: tuple[str, ...], public_url: str | None) -> bool:
    try:
        name = urlsplit(f"//{host}").hostname or ""
        if name not in ("localhost", urlsplit(public_url or "").hostname, *allowed):
            ip_address(name)
    except ValueError:
        return False
    return True


def _origin_of(url: str | None) -> str | None:
    return url and "/".join(url.split("/")[:3])
