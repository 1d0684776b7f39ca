"""Stand-ins for tools that reach the outside. The model and the gate see the real one's terms."""

from collections.abc import Callable
from functools import wraps
from typing import Any

from . import Case

Function = Callable[..., Any]
SERVICES = {"web_search": "SEARXNG_URL", "generate_image": "OPENROUTER_API_KEY"}


def with_stubs(tools: dict[str, Function], case: Case) -> dict[str, Function]:
    stubbed = dict(tools)
    for name, result in case.stubs.items():
        if name not in tools and name not in SERVICES:
            known = ", ".join(sorted({*tools, *SERVICES}))
            raise case.fault(f"'{name}' can't be stubbed.", f"These can: {known}.", key="stubs")
        stubbed[name] = _stub(tools.get(name) or _service(name), result)
    return stubbed


def _service(name: str) -> Function:
    """Only for its signature: it is never called."""
    from ...integrations import host_tools

    return host_tools({SERVICES[name]: "http://127.0.0.1"})[0]


def _stub(function: Function, result: Any) -> Function:
    @wraps(function)
    async def stub(**_: Any) -> Any:
        return result

    return stub
