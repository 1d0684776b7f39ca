"""Blocks that need a running service. They are held against its OpenAPI description instead."""

import json
import re
import subprocess
import sys
from functools import cache
from itertools import pairwise

PAGES = re.compile(r"docs/(service.*|console.*|runbook|webhooks|workers)\.md")
_CLIENT = re.compile(
    r"^(import|from) (openai|httpx|aiohttp|urllib|http|fastapi|standardwebhooks)\b", re.MULTILINE
)
_PATH = re.compile(r"/(v1/[^?\s]*|healthz|readyz|metrics)")
_DATA = ("-d", "--data", "--data-binary", "--data-raw", "--json")
_WEBHOOK_FIELDS = {"type", "timestamp", "data"}


@cache
def _api():
    from fastapi import FastAPI

    from ergo_service.api.app import ROUTERS

    app = FastAPI()
    for router in ROUTERS:
        app.include_router(router)
    return app.openapi()


@cache
def _fields():
    import msgspec

    from ergo_service.api.failures import Failure
    from ergo_service.api.replies import described

    _, replies = msgspec.json.schema_components([*described, Failure])
    schemas = [*replies.values(), *_api()["components"]["schemas"].values()]
    return _WEBHOOK_FIELDS.union(*(schema.get("properties", ()) for schema in schemas))


def check_curl(words):
    """Its route exists, and its JSON body is one that the route takes."""
    import jsonschema

    options = dict(pairwise(words))
    body = next((options[name] for name in _DATA if name in options), None)
    method = options.get("-X", options.get("--request", "GET" if body is None else "POST"))
    paths = (_PATH.search(word) for word in words if word != body and ": " not in word)
    if not (path := next((found[0] for found in paths if found), None)):
        return
    operations = [
        methods[method.lower()]
        for template, methods in _api()["paths"].items()
        if method.lower() in methods and re.fullmatch(re.sub(r"\{.*?\}", "[^/]+", template), path)
    ]
    assert operations, f"There is no route {method} {path}."
    content = operations[0].get("requestBody", {}).get("content", {}).get("application/json")
    if content and body and body.startswith("{"):
        schema = content["schema"] | {"components": _api()["components"]}
        jsonschema.validate(json.loads(re.sub(r"\$\{?\w+\}?", "x", body)), schema)


def is_client(block):
    return bool(PAGES.fullmatch(block.page) and _CLIENT.search(block.text))


def check_client(block):
    """It is Python, and uses no name that it doesn't define."""
    command = [sys.executable, "-m", "ruff", "check", "--isolated", "--no-cache", "--select=F", "-"]
    done = subprocess.run(command, input=block.text, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def is_message(block):
    """A request, a reply or a webhook, rather than a file of settings."""
    is_file = re.search(r'"(ergo|providers|mcpServers)"\s*:', block.text)
    return bool(PAGES.fullmatch(block.page)) and block.language == "json" and not is_file


def check_message(block):
    unknown = json.loads(block.text).keys() - _fields()
    assert not unknown, f"The API has no such fields: {unknown}"
