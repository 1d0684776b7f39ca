"""Named callers, and the routes as the OpenAPI document lists them."""

from itertools import count
from typing import NamedTuple

from .kit import Client

_numbers = count()


def named(api, *scopes, **fields):
    """A client with a new token."""
    body = {"name": f"token-{next(_numbers)}", "scopes": list(scopes or ["run"])} | fields
    issued = api.post("/v1/tokens", body)
    client = Client(api.port, issued["token"])
    client.name, client.caller = issued["name"], issued["caller"]
    return client


def refusal(reply):
    """The status and the code, once the shape has been checked."""
    assert reply.json.keys() == {"error"}, reply.raw
    assert reply.json["error"].keys() == {"message", "code"}
    assert reply.json["error"]["message"] and len(reply.raw) < 3000
    return reply.status, reply.json["error"]["code"]


class Route(NamedTuple):
    method: str
    path: str
    operation: dict

    def __str__(self):
        return f"{self.method} {self.path}"


def routes_of(document):
    return [
        Route(method.upper(), path, operation)
        for path, operations in document["paths"].items()
        for method, operation in operations.items()
    ]
