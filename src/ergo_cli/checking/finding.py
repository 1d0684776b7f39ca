"""One thing that `ergo check` has to say, and the codes that it may have."""

import os
import re
from typing import Literal

import msgspec

from ergo_runtime.errors import InputError
from ergo_runtime.text import well_formed

from .hidden import plain_line

Severity = Literal["error", "warning", "note"]

CODES = {
    "bad-graph": "A graph can't run as it is written.",
    "bad-manifest": "A package.json can't be read.",
    "bad-mcp": "A project's file of MCP servers, or an entry of it, can't be used.",
    "bad-name": "An agent's name is not valid.",
    "bad-package": "A package doesn't agree with its manifest.",
    "bad-project": "A project's declaration can't be used.",
    "bad-prompt": "A system-prompt path is broken, or leaves its root.",
    "bad-tools": "An agent's tool limits can't be read.",
    "bad-value": "A key has a value that it can't take.",
    "broken-frontmatter": "A file's frontmatter can't be read.",
    "disarmed-key": "A key would run a program or loosen permissions in another harness.",
    "dropped-tool": "A tool is left out, since its name or its limit can't be honoured.",
    "duplicate-name": "Two agents, skills, templates or graphs of one root have the same name.",
    "hidden-character": "Text holds invisible or bidirectional control characters.",
    "hidden-reach": "An agent looks read-only, but reaches a shell or a write through delegates.",
    "idle-delegates": "An agent lists delegates, but lacks the subagent tool.",
    "ignored-key": "A key is another harness's, and does nothing here.",
    "loose-yaml": "Frontmatter is not valid YAML.",
    "missing-agent": "The agent of a graph's node is not there, or doesn't load.",
    "missing-delegate": "A delegate is not there, or doesn't load.",
    "missing-entry": "The declared entry agent is not there.",
    "missing-skill": "A skill that an agent names is not there.",
    "missing-template": "A template that an agent names is not there.",
    "no-description": "An agent has no description.",
    "not-a-graph": "A YAML file among the graphs is something else.",
    "not-an-agent": "A file among the agents is not loaded as one.",
    "remote-agent": "An agent is remote, and can't run here.",
    "role-violation": "An agent names a delegate that its role may not call.",
    "secret-in-mcp": "A project's MCP server has what looks like a secret written out.",
    "shadowed-name": "Another root of the project has this name first.",
    "unknown-key": "A key is misspelt or unknown.",
    "unknown-server": "An agent names an MCP server that the project doesn't set up.",
    "unknown-tool": "A tool is misspelt or unknown.",
    "unreachable-agent": "The declared entry can't reach an agent.",
    "unreadable": "A file can't be read as UTF-8 text.",
}


class Finding(msgspec.Struct, frozen=True):
    severity: Severity
    code: str
    path: str
    line: int
    message: str
    fix: str
    related: tuple[str, ...] = ()
    """Other files that bring it about."""

    def __str__(self) -> str:
        head = f"{self.path}:{self.line}: {self.severity} [{self.code}]"
        return plain_line(f"{head} {self.message} {self.fix}")

    def relative_to(self, folder: str | os.PathLike[str]) -> "Finding":
        """With the paths under that folder shortened, and fit to be encoded."""
        prefix = os.path.join(folder, "")
        # Not where it is only a part of another path.
        whole = re.compile(rf"(?<![\w./-]){re.escape(prefix[:-1] or chr(0))}(/|(?![\w-]|\.\w))")

        def shortened(text: str) -> str:
            return well_formed(whole.sub(lambda found: "" if found[1] else ".", text))

        return Finding(
            self.severity,
            self.code,
            well_formed(self.path.removeprefix(prefix)),
            self.line,
            shortened(self.message),
            shortened(self.fix),
            tuple(well_formed(path.removeprefix(prefix)) for path in self.related),
        )


def of_fault(fault: InputError, code: str = "unreadable", severity: Severity = "error") -> Finding:
    """`code` is for a fault that has none of ours."""
    twin = fault.cause.removeprefix("Duplicate name: ").rpartition(" is also called '")[0]
    return Finding(
        severity,
        fault.code if fault.code in CODES else code,
        fault.path or "",
        fault.line or 1,
        fault.cause,
        fault.fix,
        (twin,) if twin else (),
    )
