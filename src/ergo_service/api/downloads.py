"""Bytes that came from users or models: a browser saves them, and never runs them."""

from typing import Any
from urllib.parse import quote

from fastapi import Response


def download(data: bytes, name: str, media_type: str) -> Response:
    return Response(data, 200, download_headers(name), media_type)


def download_headers(name: str) -> dict[str, str]:
    return {
        "Content-Disposition": f"attachment; filename*=UTF-8''{quote(name, safe='')}",
        "Content-Security-Policy": "default-src 'none'; sandbox",
    }


def binary(*media_types: str) -> dict[str, Any]:
    """Describes such a body to OpenAPI."""
    return {
        "content": {
            kind: {"schema": {"type": "string", "format": "binary"}} for kind in media_types
        }
    }
