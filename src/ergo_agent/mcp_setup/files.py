"""The `mcpServers` of the user's and the project's files, as they are written."""

import json
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from msgspec import Struct

from ergo_runtime.errors import InputError
from ergo_runtime.resources.header import read_text
from ergo_runtime.tools.environment import VARIABLE

from ..json_files import once_each

KEY = "mcpServers"
_SHAPE = f'It must be a JSON object like {{"{KEY}": {{"NAME": {{"command": "…"}}}}}}.'
_SCRIPTS = (".py", ".js", ".mjs", ".cjs", ".ts", ".mts", ".sh", ".rb", ".pl", ".php", ".jar")
_PART = re.compile(r"""[^\s=;&|"']+""")
_FILTERS = ("disabledTools", "excludeTools", "includeTools")
BARE = re.compile(r"^(Bearer |)\$([A-Z_][A-Z\d_]*)$")
ADDRESSES = ("url", "httpUrl", "serverUrl")
WORKSPACE_NAMES = ("workspaceFolder", "CLAUDE_PROJECT_DIR", "PWD")


class Entry(Struct, frozen=True, dict=True):
    name: str
    written: Any
    path: Path
    of_project: bool

    @cached_property
    def keys(self) -> dict[str, Any]:
        """A variable or header that is just `$NAME` is given its braces."""
        keys = dict(self.written) if isinstance(self.written, dict) else {}
        for part in ("env", "headers"):
            if isinstance(values := keys.get(part), dict):
                keys[part] = {
                    name: BARE.sub(r"\1${\2}", value) if isinstance(value, str) else value
                    for name, value in values.items()
                }
        return keys

    @property
    def address(self) -> Any:
        return next((self.keys[key] for key in ADDRESSES if self.keys.get(key)), None)

    @property
    def words(self) -> list[str]:
        """Its command and arguments."""
        args = self.keys.get("args")
        parts = [self.keys.get("command"), *(args if isinstance(args, list) else [args])]
        return [str(part) for part in parts if part is not None]

    @property
    def disabled(self) -> bool:
        keys = {key: str(self.keys.get(key)).lower() for key in ("disabled", "enabled", "exposure")}
        hidden = keys["exposure"] == "hidden" and not self.keys.get("toolExposure")
        return keys["disabled"] in ("true", "1") or keys["enabled"] in ("false", "0") or hidden

    @property
    def hides_tools(self) -> bool:
        exposures = self.keys.get("toolExposure")
        levels = exposures.values() if isinstance(exposures, dict) else ()
        return "hidden" in (self.keys.get("exposure"), *levels) or any(map(self.keys.get, _FILTERS))

    @property
    def is_switch(self) -> bool:
        """A project's word on a server that another file defines."""
        says = self.keys.keys() & {"enabled", "disabled", "exposure", "toolExposure"}
        return self.of_project and bool(says) and not (self.address or self.words)


def read_document(path: Path) -> dict[str, Any]:
    if not os.path.lexists(path):
        return {}
    try:
        text = read_text(path).rstrip() or "{}"
        document = json.loads(text, object_pairs_hook=partial(once_each, path))
    except json.JSONDecodeError as error:
        fix = "Mend it: JSON has no comments, and no comma after a last item."
        cause = f"It is not JSON: {error.msg}."
        raise InputError(cause, fix, path=path, line=error.lineno) from None
    except (ValueError, RecursionError):
        raise InputError("It has a value that is too large.", _SHAPE, path=path) from None
    if not isinstance(document, dict) or not isinstance(document.get(KEY, {}), dict):
        raise InputError(f"It has no object of {KEY}.", _SHAPE, path=path)
    if KEY not in document and (stray := next(filter(_holds_servers, document.items()), None)):
        raise InputError(f"'{stray[0]}' is outside {KEY}.", _SHAPE, path=path)
    return document


def _holds_servers(item: tuple[str, Any]) -> bool:
    key, value = item
    misnamed = key.lower().replace("_", "").replace("-", "") in ("servers", "mcpservers", "mcp")
    return isinstance(value, dict) and (misnamed or "command" in value or "url" in value)


def read_entries(path: Path, *, of_project: bool) -> list[Entry]:
    servers = read_document(path).get(KEY, {})
    return [Entry(name, written, path, of_project) for name, written in servers.items()]


def project_entries(files: Sequence[Path]) -> Iterator[Entry]:
    """Of the files that can be read."""
    for path in files:
        with suppress(InputError):
            yield from read_entries(path, of_project=True)


def runs_as_program(place: int, word: str) -> bool:
    """Whether this word of a command line may name code, where another may name data."""
    return word.lower().endswith(_SCRIPTS) or (place == 0 and os.sep in word)


def project_programs(folder: Path, files: Sequence[Path]) -> Iterator[Path]:
    """The project's own files that its servers run, so that a change to one lapses trust."""

    def expanded(variable: re.Match[str]) -> str:
        return str(folder) if variable[1] in WORKSPACE_NAMES else variable[2] or ""

    for entry in project_entries(files):
        start = folder / VARIABLE.sub(expanded, str(entry.keys.get("cwd") or "."))
        for place, word in enumerate(entry.words):
            # A script may be only a part of a word, as in `--import=a.js` or after `sh -c`.
            for part in dict.fromkeys([word, *_PART.findall(word)]):
                if runs_as_program(place, part := VARIABLE.sub(expanded, part)):
                    path = Path(os.path.normpath(start / part))
                    if path.is_relative_to(folder) and os.path.isfile(path):
                        yield path
