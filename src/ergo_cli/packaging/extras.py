"""What a package carries beside its agents: skills, prompt templates, graphs and licence files."""

import os
import re
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from ergo_agent import SUITE
from ergo_agent.graphs import read_graphs
from ergo_runtime.errors import InputError, did_you_mean
from ergo_runtime.resources.commands import counted_from_one
from ergo_runtime.resources.profile import Profile, name_key
from ergo_runtime.resources.root import GRAPHS, Root
from ergo_runtime.resources.skills import SKILL_FILE, Skill, Template, command_key

from .closure import Closure
from .sources import File, Sources

if TYPE_CHECKING:
    from ergo_runtime.patterns.graph import Graph

Kind = Literal["skill", "template"]

SKILLS, TEMPLATES = "skills", "prompts/templates"

LEGAL = re.compile(
    r"(?:(?P<licence>licen[cs]e|copying)|notice)"
    r"(?P<variant>-[a-z\d]+(?:-\d[\d.]*)?|\.lesser)?(?:\.(?:md|txt|rst))?",
    re.IGNORECASE,
)


def gather_extras(closure: Closure, warnings: list[str]) -> dict[str, File]:
    """The skills and templates that the agents take, by their paths in the package."""
    files: dict[str, File] = {}
    kinds: tuple[Kind, ...] = ("skill", "template")
    # An agent that is borrowed from the default suite doesn't bring the suite's along.
    own = [a for a in closure.agents if a.root is closure.root or a.root.path != SUITE]
    for (root, home), kind in product({agent.root: agent.home for agent in own}.items(), kinds):
        profiles = [agent.profile for agent in own if agent.root is root]
        for item in wanted(kind, root, profiles, warnings):
            content = _content(item, home)
            if not files.keys().isdisjoint(content):
                cause = f"Duplicate name: another {kind} has a folder or file of this name."
                raise InputError(cause, "Rename one of them.", path=item.path)
            files |= content
    return files


def gather_graphs(closure: Closure, warnings: list[str]) -> dict[str, tuple["Graph", File]]:
    """The graph that was asked for; or, for an agent, its root's that need no further agent."""
    root, home = closure.root, Sources(closure.root.path)
    if graph := closure.graph:
        graphs = [graph]
        home = home if graph.root else Sources(Path(graph.path or "").absolute().parent)
    else:
        found = read_graphs(root)
        warnings += (f"A graph is left out. {fault}" for fault in found.faults)
        # The suite's agent doesn't stand in for the root's own of that name.
        own = root.agents.usable.keys() | root.agents.unusable.keys()
        keys = {name_key(agent.profile.name): agent.root for agent in closure.agents}
        held = {key for key, source in keys.items() if source is root or key not in own}
        graphs = [g for g in found.usable.values() if held.issuperset(map(name_key, g.agents))]
        warnings += (
            f"The graph '{graph.name}' is left out: it runs agents that the entry can't reach. "
            f"Build it with -graph {graph.name}."
            for graph in found.usable.values()
            if graph not in graphs and not held.isdisjoint(map(name_key, graph.agents))
        )
    return {
        f"{GRAPHS}/{graph.name}.yaml": (
            graph,
            home.read(Path(graph.path or "").absolute(), text=True),
        )
        for graph in graphs
    }


def gather_licences(home: Sources) -> tuple[dict[str, File], str | None]:
    """The root's licence and notice files, and the name of the licence. The main one is LICENSE."""
    found = [m for name in sorted(os.listdir(home.root)) if (m := LEGAL.fullmatch(name))]
    found = [match for match in found if not (home.root / match[0]).is_dir()]
    files = {match[0]: home.read(home.root / match[0], text=True) for match in found}
    licences = [match for match in found if match["licence"]]
    if not licences:
        return files, None
    main = min(licences, key=lambda m: (bool(m["variant"]), m[0] != "LICENSE"))
    if main["variant"]:
        return files, main[0]
    files["LICENSE"] = files.pop(main[0])
    return files, "LICENSE"


def wanted(
    kind: Kind, root: Root, profiles: list[Profile], warnings: list[str]
) -> list[Skill | Template]:
    """Those of the root that the profiles name. One that names none takes them all."""
    choices = [(p, p.skills if kind == "skill" else p.templates) for p in profiles]
    if all(names == () for _, names in choices):
        return []
    shelf = root.skills if kind == "skill" else root.templates
    known = shelf.usable.keys() | shelf.unusable.keys()
    keys = set(known) if any(names is None for _, names in choices) else set()
    for profile, names in choices:
        for name in names or ():
            if command_key(name) in known:
                keys.add(command_key(name))
                continue
            place = f"{SKILLS}/{name}/{SKILL_FILE}" if kind == "skill" else f"{TEMPLATES}/{name}.md"
            fix = f"{did_you_mean(name, known)}Add {place}, or take it out of '{kind}s'."
            fault = InputError(f"The {kind} '{name}' is missing.", fix, path=profile.path)
            if profile.source.dialect == "ergo":
                raise fault
            warnings.append(str(fault))  # another harness's may be installed separately
    warnings += [str(fault) for key, fault in shelf.unusable.items() if key not in keys]
    return [item for key in sorted(keys) if (item := shelf.get(key))]


def _content(item: Skill | Template, home: Sources) -> dict[str, File]:
    path = Path(item.path)
    if isinstance(item, Template):
        text = counted_from_one(home.read(path, text=True).data.decode(), item.path)
        return {f"{TEMPLATES}/{item.name}.md": File(text.encode())}
    place = path.parent.relative_to(home.root)
    if place.parts[:1] != (SKILLS,):
        place = Path(SKILLS, command_key(item.name))
    return {
        (place / file.relative_to(path.parent)).as_posix(): home.read(file, text=_is_markdown(file))
        for file in home.files_under(path.parent)
    }


def _is_markdown(path: Path) -> bool:
    return path.suffix.lower() == ".md"
