"""An installed package as a root."""

from functools import cached_property
from pathlib import Path

from msgspec.structs import replace

from ergo_runtime.errors import InputError
from ergo_runtime.resources.layout import Layout
from ergo_runtime.resources.profile import Profile, name_key
from ergo_runtime.resources.profile_file import read_profile
from ergo_runtime.resources.root import Agents, Root
from ergo_runtime.resources.skills import Shelf, Skill, command_key

from .lock import Pin


class PinnedRoot(Root):
    """The lock names each agent's file and settles its role, so one is read without the rest."""

    def __init__(self, path: Path, pin: Pin, *, trusted: bool = True, package: str = "") -> None:
        layout = Layout(tuple(pin.agents.values()), pin.skills, pin.templates, pin.entry)
        super().__init__(path, layout, trusted=trusted)
        self.package, self.pin = package, pin
        self._names = {name.lower(): name for name in pin.agents}
        self._read: dict[str, Profile] = {}

    def get(self, name: str) -> Profile | None:
        key = name_key(name)
        return self._profile(key) if key in self._names else None

    @cached_property
    def agents(self) -> Agents:
        found = Agents()
        for key in self._names:
            try:
                found.usable[key] = self._profile(key)
            except InputError as fault:
                found.unusable[key] = fault
                found.faults.append(fault)
        return found

    @cached_property
    def skills(self) -> Shelf[Skill]:
        shelf, name = super().skills, self.pin.folder_name
        if name and (nameless := shelf.usable.pop(command_key(self.path.name), None)):
            shelf.usable[command_key(name)] = replace(nameless, name=name)
        return shelf

    def _profile(self, key: str) -> Profile:
        if key in self._read:
            return self._read[key]
        name = self._names[key]
        profile = read_profile(self.path / self.pin.agents[name], self.real_path)
        if profile.name.lower() != key:
            cause = f"The lock file calls this agent '{name}', but it is '{profile.name}'."
            raise InputError(cause, "Install its package again.", path=profile.path)
        if caller := self.pin.callers.get(name):
            notes = (*profile.source.notes, *caller.notes)
            source = replace(profile.source, notes=notes, barred_delegates=())
            profile = replace(profile, role=caller.role, delegates=caller.delegates, source=source)
        self._read[key] = profile
        return profile
