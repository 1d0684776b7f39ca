"""Turning a selection into one target's files, and saying what is lost on the way."""

import os
import re
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from ergo_runtime.errors import InputError
from ergo_runtime.resources.harness import DEFAULT_HARNESS, system_prompt
from ergo_runtime.resources.profile import EVERY_AGENT, Profile, name_key
from ergo_runtime.resources.profile_file import file_name
from ergo_runtime.resources.skills import SKILL_FILE, Skill, Template, command_key
from ergo_runtime.resources.team import Member

from ..packaging.sources import File
from .extras import command_text, skill_files
from .selection import Selection
from .target import Draft, LeftOut, Target

_MAX_NAME = 64


class Remark(NamedTuple):
    """Something that a target loses."""

    target: str
    kind: str
    name: str
    text: str
    left_out: bool


class Writer:
    """`place` takes the files of one agent, skill or template, or refuses them all.

    What already lives in the target's folders of the `project` is left as it is. `neighbours`
    are the project's agents, some of which may live there.
    """

    def __init__(
        self,
        selection: Selection,
        target: Target,
        place: Callable[[Mapping[str, File]], bool],
        project: str | None = None,
        neighbours: Sequence[Profile] = (),
    ) -> None:
        self._selection, self._target = selection, target
        self._place, self._project = place, project
        self.remarks: list[Remark] = []
        self.faults: list[InputError] = []
        self.unfit: set[str] = set()
        """Where the agents that were left out would have gone."""
        folders = (target.places.agents, *target.other_agent_folders)
        prefixes = tuple(f"{project}/{folder}/" for folder in folders)
        self._residents = {
            name_key(name): profile.path
            for profile in neighbours
            if profile.path.startswith(prefixes)
            for name in (profile.name, file_name(profile.path))
        }
        self._owners: dict[tuple[str, str], str] = {}
        self._called: dict[str, str] = {}
        """What the target calls each agent that it has, by the path of its source."""

    def write(self) -> None:
        members = self._selection.members
        ranked = [*self._selection.preferred, *(member.profile for member in members)]
        # A name goes first to an agent that has exactly that name.
        for profile in sorted(ranked, key=lambda p: self._agent_name(p) != p.name):
            self._owners.setdefault(("agent", self._agent_name(profile)), profile.path)
        for each in (*members, *self._selection.extras):
            notes: list[str] = []
            kind = "agent" if isinstance(each, Member) else type(each).__name__.lower()
            name = each.profile.name if isinstance(each, Member) else each.name
            left_out = False
            try:
                if isinstance(each, Member):
                    self._agent(each, notes)
                elif isinstance(each, Skill):
                    self._skill(each, notes)
                else:
                    self._template(each, notes)
            except LeftOut as reason:
                notes, left_out = [f"Left out: {reason}."], True
            except InputError as fault:
                self.faults.append(fault)
                continue
            self.remarks += (
                Remark(self._target.name, kind, name, text, left_out)
                for text in dict.fromkeys(notes)
            )

    def _agent(self, member: Member, notes: list[str]) -> None:
        profile, target = member.profile, self._target
        resident = self._residents.get(name_key(profile.name))
        if resident and os.path.samefile(resident, profile.path):
            if _has_one_name(profile, resident):
                self._called[profile.path] = profile.name
            return
        name = self._agent_name(profile)
        self._claim("agent", name, profile, notes)
        self._selection.homes[profile.path].check(profile.path)
        description = profile.description or profile.name
        body = _prompt(profile) or description
        members = self._selection.members
        found = {n: self._called.get(members[i].profile.path) for n, i in member.delegates.items()}
        delegates = list(filter(None, found.values()))
        draft = Draft(profile, name, description, body, _model(profile, target), delegates, notes)
        path = f"{target.places.agents}/{name}{target.agent_suffix}"
        try:
            text = target.agent_text(draft)
            if gains := ", ".join(draft.gains):
                if not target.may_widen:
                    raise LeftOut(f"it would gain {gains}; --allow-widening accepts that")
                notes.append(f"It GAINS what the session has, which no file limits: {gains}.")
        except LeftOut:
            self.unfit.add(path)
            raise
        notes += _losses(draft, [delegate for delegate, there in found.items() if not there])
        resident = self._residents.get(name)
        if resident and resident != f"{self._project}/{path}":
            cause = f"Sync didn't write it, and it has the name of {profile.path}."
            raise InputError(cause, "Rename or delete one of them.", path=resident)
        if self._place({path: File(text.encode())}):
            self._called[profile.path] = name

    def _skill(self, skill: Skill, notes: list[str]) -> None:
        folder = os.path.basename(os.path.dirname(skill.path))
        name = _fitted(skill.name, "[^a-z0-9]+") or _fitted(folder, "[^a-z0-9]+")
        if not self._lives_in(self._target.places.skills, skill.path, f"{folder}/{SKILL_FILE}"):
            self._claim("skill", name, skill, notes)
            home = self._selection.homes[skill.path]
            self._place(skill_files(skill, name, home, self._target, notes))

    def _template(self, template: Template, notes: list[str]) -> None:
        target, name = self._target, _fitted(command_key(template.name), r"[^\w.-]+")
        if target.places.commands is None:
            raise LeftOut("a project has no commands there")
        file = name + target.command_suffix
        if not self._lives_in(target.places.commands, template.path, file):
            self._claim("template", name, template, notes)
            text = command_text(template, self._selection.homes[template.path], target, notes)
            self._place({f"{target.places.commands}/{file}": File(text.encode())})

    def _lives_in(self, folder: str, source: str, link: str) -> bool:
        """Also if the folder is a link to where the source is, or holds this link to it."""
        if self._project is None:
            return False
        folder, real = f"{self._project}/{folder}", os.path.realpath(source)
        inside = source.startswith(f"{folder}/") or real.startswith(f"{os.path.realpath(folder)}/")
        return inside or os.path.realpath(f"{folder}/{link}") == real

    def _agent_name(self, profile: Profile) -> str:
        name = _fitted(profile.name, self._target.not_in_names)
        return f"{name}-agent" if name in self._target.built_in_agents else name

    def _claim(
        self, kind: str, name: str, item: Profile | Skill | Template, notes: list[str]
    ) -> None:
        if not name:
            raise LeftOut("its name has no form that is valid there")
        if self._owners.setdefault((kind, name), item.path) != item.path:
            raise LeftOut(f"another {kind} has the name {name} there")
        if name != item.name:
            notes.append(f"It is called {name} there.")


def _fitted(name: str, forbidden: str) -> str:
    return re.sub(forbidden, "-", name.lower())[:_MAX_NAME].strip("-_.")


def _has_one_name(profile: Profile, path: str) -> bool:
    """Else the target may call it by its path, or by a name that we turned into a slug."""
    line = profile.source.lines.get("name")
    slugged = any(note.code == "translated" and note.line == line for note in profile.source.notes)
    at_the_top = os.path.basename(os.path.dirname(path)) in ("agent", "agents")
    return at_the_top and file_name(path) == profile.name and not (line and slugged)


def _prompt(profile: Profile) -> str:
    """A harness prompt of its own may hold rules, so it comes along. The target adds the rest."""
    if profile.harness in (None, DEFAULT_HARNESS):
        return profile.instructions
    harness = (profile.harness or "").replace("{{TOOLS}}", "(those that this session gives you)")
    cwd = "the one that this session is in"
    return system_prompt(replace(profile, harness=harness), (), cwd, "", ())


def _model(profile: Profile, target: Target) -> str | None:
    provider, _, model = (profile.route(None) or "").partition("/")
    if provider in target.providers:
        return target.providers[provider] + model
    hint = profile.model_hint or ""
    return hint if target.model_hints and re.fullmatch(target.model_hints, hint) else None


def _losses(draft: Draft, absent_delegates: list[str]) -> list[str]:
    profile, notes = draft.profile, []
    dropped = [tool for tool in draft.grants if tool not in draft.kept]
    limited = [tool for tool in dropped if tool not in draft.whole]
    if limited:
        notes.append(f"Dropped {', '.join(limited)}: the limits can't be enforced there.")
    if lacking := [tool for tool in dropped if tool not in (*limited, "subagent")]:
        notes.append(f"Dropped {', '.join(lacking)}: no tool there is the same.")
    if "subagent" in draft.whole:
        if draft.delegates and "subagent" in dropped:
            notes.append("Dropped its delegates: it can't be held to a list of them there.")
        elif absent_delegates := [*absent_delegates, *profile.external_delegates]:
            notes.append(f"Dropped the delegates that aren't there: {', '.join(absent_delegates)}.")
        if EVERY_AGENT in profile.delegates and "subagent" in draft.kept:
            notes.append('Its delegates, "*", are only the agents of its own root.')
    if (profile.provider or profile.model or profile.model_hint) and not draft.model:
        notes.append("It uses the session's model.")
    if profile.thinking_level:
        notes.append("It uses the session's thinking level.")
    return notes
