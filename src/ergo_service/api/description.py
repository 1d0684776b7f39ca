"""The OpenAPI document: what FastAPI finds, with the replies' types, the errors and the tokens."""

from collections.abc import Iterator
from typing import Any

import msgspec
from fastapi import FastAPI

from .failures import Failure
from .guard import is_public
from .replies import REFERENCE, described

_FAILURES = {
    "4XX": "The request was refused. A 429 has Retry-After.",
    "503": "The database is not available. Try again after Retry-After.",
}
_BEARER = {"type": "http", "scheme": "bearer", "description": "ERGO_TOKEN, or a named token."}


def describe(app: FastAPI) -> dict[str, Any]:
    document = app.openapi()
    components = document.setdefault("components", {})
    asked = components.get("schemas", {})
    for own in ("HTTPValidationError", "ValidationError"):
        asked.pop(own, None)
    _, shown = msgspec.json.schema_components([Failure, *described], ref_template=REFERENCE)
    # A body and a reply may have the same name, as a message does.
    renamed = {name: f"{name}Body" for name in asked.keys() & shown.keys()}
    moved = {REFERENCE.format(name=a): REFERENCE.format(name=b) for a, b in renamed.items()}
    bodies = [asked]
    content = {"application/json": {"schema": {"$ref": REFERENCE.format(name="Failure")}}}
    for path, operations in document["paths"].items():
        for method, operation in operations.items():
            bodies.append(operation.get("requestBody"))
            operation["responses"].pop("422", None)
            for status, description in _FAILURES.items():
                reply = {"description": description, "content": content}
                operation["responses"].setdefault(status, reply)
            if is_public(method.upper(), path):
                operation["security"] = []
    for node in _references(bodies):
        node["$ref"] = moved.get(node["$ref"], node["$ref"])
    components["schemas"] = {renamed.get(name, name): one for name, one in asked.items()} | shown
    components["securitySchemes"] = {"bearer": _BEARER}
    return document | {"security": [{"bearer": []}]}


def _references(node: Any) -> Iterator[dict[str, Any]]:
    if isinstance(node, dict) and isinstance(node.get("$ref"), str):
        yield node
    for inner in node.values() if type(node) is dict else node if type(node) is list else ():
        yield from _references(inner)
