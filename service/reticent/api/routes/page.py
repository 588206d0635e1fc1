"""The page's static shell. It holds nothing of any model, so anyone may have it."""

from pathlib import Path

from fastapi import HTTPException
from fastapi.responses import FileResponse

from reticent.api.routing import open_router

router = open_router("Page", include_in_schema=False)

_FOLDER = Path(__file__).parents[1] / "page"
# Not from mimetypes, which on Windows can call a script plain text.
_TYPES = {".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_ASSETS = {p.relative_to(_FOLDER).as_posix(): p for p in _FOLDER.rglob("*") if p.suffix in _TYPES}
_POLICY = (
    "default-src 'none'",
    "script-src 'self'",
    "style-src 'self'",
    "img-src 'self'",
    "connect-src 'self'",
    "base-uri 'none'",
    "form-action 'none'",  # so that no failure of a script can put a patient into an address
    "frame-ancestors 'none'",
    "require-trusted-types-for 'script'",  # with the next, no text can be set as HTML
    "trusted-types 'none'",
)
_HEADERS = {"Content-Security-Policy": "; ".join(_POLICY), "Referrer-Policy": "same-origin"}


@router.get("/")
async def shell() -> FileResponse:
    return FileResponse(_FOLDER / "index.html", headers=_HEADERS, media_type="text/html")


@router.get("/docs")
async def reference() -> FileResponse:
    """Swagger UI sets styles and HTML as it goes, so it cannot have the page's whole policy."""
    policy = "default-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data:"
    headers = _HEADERS | {"Content-Security-Policy": policy}
    return FileResponse(_FOLDER / "docs.html", headers=headers, media_type="text/html")


@router.get("/page/{name:path}")
async def asset(name: str) -> FileResponse:
    if (path := _ASSETS.get(name)) is None:
        raise HTTPException(404)
    return FileResponse(path, headers=_HEADERS, media_type=_TYPES[path.suffix])
