"""The optional parts of the core: what a copy leaves out unless it is asked for."""

from collections.abc import Iterable
from typing import NamedTuple

from ergo_runtime.errors import InputError, did_you_mean


class Part(NamedTuple):
    paths: tuple[str, ...]
    """Files and folders of `ergo_runtime`. One that two parts list comes with either."""
    tests: tuple[str, ...]
    """Patterns for files of `tests/core`. One that two parts list needs both."""
    libraries: tuple[str, ...] = ()
    needs: tuple[str, ...] = ()


_CREDENTIALS = "providers/credentials.py"
_SERVICE = "integrations/service.py"

PARTS = {
    "acp": Part(
        ("integrations/acp",),
        ("acp_*", "test_external_*"),
        ("agent-client-protocol", "pydantic"),
        needs=("mcp",),
    ),
    "bedrock": Part(("providers/bedrock.py", _CREDENTIALS), ("test_bedrock.py",), ("botocore",)),
    "cases": Part(
        ("testing/cases",), ("case_kit.py", "test_cases.py", "test_recordings.py", "recording-*")
    ),
    "extensions": Part(
        ("extensions",),
        (
            "test_extensions.py",
            "test_external_sessions.py",
            "test_mcp_questions.py",
            "test_mcp_tools.py",
            "test_recordings.py",
        ),
    ),
    "graphs": Part(("patterns/graph",), ("test_graph*",)),
    "local": Part(("providers/local", _SERVICE), ("test_local.py",)),
    "mcp": Part(
        ("integrations/mcp",),
        ("mcp_*", "test_mcp_*"),
        ("mcp", "anyio", "httpx2", "mcp-types", "pydantic"),
    ),
    "otel": Part(("integrations/telemetry",), (), ("opentelemetry-api",), needs=("extensions",)),
    "pair": Part(("patterns/pairing.py", "patterns/pair_rounds.py"), ("test_pair.py",)),
    "sandbox": Part(("permissions/sandbox",), ()),
    # With checkpoints, `acceptEdits` runs commands in the sandbox.
    "undo": Part(
        ("checkpoints",),
        ("undo_kit.py", "test_undo.py", "test_checkpoints.py", "checkpoints-*", "test_sandbox*"),
        needs=("sandbox",),
    ),
    "vertex": Part((_CREDENTIALS,), (), ("google-auth",)),
    "web": Part(
        ("integrations/search.py", "integrations/image_generation.py", _SERVICE),
        ("test_integrations.py",),
    ),
}
HELP = f"Optional parts of the core: {', '.join(PARTS)}; or all."


def chosen_parts(lists: Iterable[str]) -> tuple[str, ...]:
    """Those that these comma lists name, with all that they need."""
    names = {name for text in lists for name in text.lower().replace(",", " ").split()}
    if unknown := min(names - {*PARTS, "all"}, default=None):
        fix = f"{did_you_mean(unknown, PARTS)}Choose from {', '.join(PARTS)}; or all."
        raise InputError(f"'{unknown}' in --with is not a part of the core.", fix)
    if "all" in names:
        return tuple(PARTS)
    return tuple(sorted(names.union(*(PARTS[name].needs for name in names))))


def paths_of(parts: Iterable[str]) -> set[str]:
    return {path for name in parts for path in PARTS[name].paths}
