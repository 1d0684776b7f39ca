"""The README of a package, for someone who has never seen its agents."""

import re
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from ergo_runtime.resources.profile import Profile
from ergo_runtime.text import printable
from ergo_runtime.tools.builtin import BUILTIN_NAMES

from .manifest import Manifest

if TYPE_CHECKING:
    from ergo_runtime.patterns.graph import Graph

# Whatever could start Markdown or HTML, inside a line or at its start.
_MARKUP = re.compile(r"[\\`*_\[\]<>|&~$]|^[#+=-]|(?<=\d)[.)](?= |$)")


def readme_text(
    manifest: Manifest, profiles: Sequence[Profile], graphs: Sequence["Graph"] = ()
) -> str:
    contract = manifest.ergo
    tools = [f"- Required: {_codes(contract.required_tools) or 'none'}."]
    if contract.offered_tools:
        tools.append(f"- Used if the host has them: {_codes(contract.offered_tools)}.")
    if foreign := [name for name in contract.required_tools if name not in BUILTIN_NAMES]:
        tools.append(f"- Not built into Ergo's core, so the host must supply: {_codes(foreign)}.")
    if contract.required_agents:
        names = _codes(contract.required_agents)
        tools.append(f"- External agents, outside the gate, that the host must supply: {names}.")
    ordered = sorted(profiles, key=lambda profile: profile.name != contract.entry_agent)
    entry = (
        f"the graph `{contract.entry_graph}`"
        if contract.entry_graph
        else f"`{contract.entry_agent}`"
    )
    lines = [
        f"# {_text(manifest.name)}",
        "",
        _text(manifest.description),
        "",
        "This is an Agent Package: LLM agents written as Markdown. `ergo package` built it, and",
        "`package.json` holds a hash of each file, so change the sources and build it again.",
        "",
        "## Run it",
        "",
        f"With Ergo installed, and this folder as `DIR`, this starts {entry}:",
        "",
        "```sh",
        'ergo run --root DIR "What you want done"',
        "```",
        "",
        "Choose the model with `-m PROVIDER/ID` or `ERGO_MODEL`, and another agent with `-a NAME`.",
        "",
        "## Agents",
        "",
        "| Agent | Role | What it does | Tools | Delegates |",
        "| --- | --- | --- | --- | --- |",
        *map(_row, ordered),
        "",
        *(_graph_section(graphs) if graphs else ()),
        "## Tools",
        "",
        "An agent doesn't start unless the host has the tools that it requires.",
        "",
        *tools,
        "",
        "## Licence",
        "",
        _text(manifest.license),
    ]
    return "\n".join(lines) + "\n"


def _graph_section(graphs: Sequence["Graph"]) -> list[str]:
    rows = (
        f"| [`{g.name}`](graphs/{g.name}.yaml) | {_text(g.description)} "
        f"| {_text(', '.join(g.agents))} |"
        for g in graphs
    )
    usage = "Each is a fixed procedure of these agents. Run one with `--graph NAME`."
    return [
        "## Graphs",
        "",
        usage,
        "",
        "| Graph | What it does | Agents |",
        "| --- | --- | --- |",
        *rows,
        "",
    ]


def _row(profile: Profile) -> str:
    route = "/".join(filter(None, (profile.provider, profile.model)))
    cells = (
        f"[`{profile.name}`](agents/{profile.name}.md)",
        profile.role,
        _text(f"{profile.description} Runs on {route}." if route else profile.description),
        ", ".join(filter(None, (_codes(profile.all_tools), _text(", ".join(profile.scoped_tools)))))
        or "none",
        _codes((*profile.delegates, *profile.external_delegates)),
    )
    return f"| {' | '.join(cells)} |"


def _codes(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def _text(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", printable(" ".join(text.split())))
