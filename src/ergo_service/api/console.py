"""The console's page and assets, which are the same for everyone and need no token."""

import gzip
import hashlib
from functools import lru_cache
from pathlib import Path

from fastapi import APIRouter, Request, Response

from ..errors import NotFound

router = APIRouter(include_in_schema=False)

BUILD = Path(__file__).parent.parent / "console"
PAGES = ("/", "/c/{id}", "/approvals", "/agents", "/agents/{name:path}")
SETTINGS_PAGES = ("/settings", "/settings/{section:path}")
MEDIA_TYPES = {
    ".html": "text/html",
    ".js": "text/javascript",
    ".css": "text/css",
    ".svg": "image/svg+xml",
    ".txt": "text/plain",
}
POLICY = (
    "default-src 'none'",
    "script-src 'self'",
    "style-src 'self'",
    "connect-src 'self'",
    "img-src 'self' blob:",
    "media-src blob:",
    "base-uri 'none'",
    "form-action 'none'",
    "frame-ancestors 'none'",
    "require-trusted-types-for 'script'",
    "trusted-types dompurify highlighter",
)
HEADERS = {
    "Content-Security-Policy": "; ".join(POLICY),
    "Cross-Origin-Opener-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    # Names stay the same between releases, so a browser asks each time, with the ETag.
    "Cache-Control": "no-cache",
    "Vary": "Accept-Encoding",
}


@lru_cache(maxsize=128)
def _prepared(file: Path, _modified: int) -> tuple[bytes, bytes, str]:
    content = file.read_bytes()
    return content, gzip.compress(content, mtime=0), hashlib.sha256(content).hexdigest()[:20]


# Not async, so that FastAPI reads the files in a thread.
@router.api_route("/assets/{name}", methods=["GET", "HEAD"])
def asset(request: Request, name: str) -> Response:
    file = next((one for one in BUILD.iterdir() if one.name == name), None)
    if file is None or file.suffix not in MEDIA_TYPES:
        raise NotFound("asset", name)
    content, compressed, digest = _prepared(file, file.stat().st_mtime_ns)
    headers = HEADERS | {"ETag": f'W/"{digest}"'}
    if f'"{digest}"' in request.headers.get("if-none-match", ""):
        return Response(status_code=304, headers=headers)
    if "gzip" in request.headers.get("accept-encoding", ""):
        content, headers["Content-Encoding"] = compressed, "gzip"
    return Response(content, headers=headers, media_type=MEDIA_TYPES[file.suffix])


def page(request: Request) -> Response:
    return asset(request, "index.html")


for address in (*PAGES, *SETTINGS_PAGES):
    router.add_api_route(address, page, methods=["GET", "HEAD"])
