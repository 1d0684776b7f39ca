"""Replies are the core's structs, encoded by msgspec and described to OpenAPI from their types."""

from typing import Any, Generic, TypeVar

import msgspec
from fastapi import Response

from ..records import Shown

T = TypeVar("T")
REFERENCE = "#/components/schemas/{name}"

described: list[Any] = []
"""The types that the OpenAPI document has to define."""


class Json(Response):
    media_type = "application/json"

    def render(self, content: Any) -> bytes:
        return msgspec.json.encode(content)


class Page(Shown, Generic[T]):
    items: list[T]
    next: str | None
    """The `cursor` for the next page, if there is one."""


def returns(kind: Any, *statuses: int, media_type: str = Json.media_type) -> dict[str, Any]:
    """Arguments for a route's decorator. The first status is the usual one."""
    described.append(kind)
    (schema,), _ = msgspec.json.schema_components([kind], ref_template=REFERENCE)
    if media_type == "text/event-stream":  # the schema is that of one frame
        data = {"type": "string", "contentMediaType": Json.media_type, "contentSchema": schema}
        schema = {"type": "object", "properties": {"id": {"type": "string"}, "data": data}}
    content = {"content": {media_type: {"schema": schema}}}
    statuses = statuses or (200,)
    responses = dict.fromkeys(statuses, content)
    return {"status_code": statuses[0], "response_class": Response, "responses": responses}
