"""Working out a change to the installed packages, and making it."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ergo_agent.lock import Pin, is_package_name
from ergo_agent.pinned_root import PinnedRoot
from ergo_runtime.errors import ErgoError, InputError
from ergo_runtime.resources.root import Root

from ..packaging.manifest import digest
from ..packaging.sources import File, Sources, write_files
from .contents import Contents, gather, licence_files
from .scope import Scope
from .sources import fetch
from .spec import ARCHIVE_SUFFIX, Spec, parse_source
from .store import Installed, store
from .survey import subfolder, survey


@dataclass(frozen=True, slots=True)
class Request:
    spec: Spec
    path: str | None = None
    only: tuple[str, ...] = ()
    name: str | None = None


@dataclass(frozen=True)
class Change:
    name: str
    old: Installed | None
    contents: Contents
    ignored_code: bool
    kept: tuple[str, ...]
    """The agents that were asked for earlier, if this command adds to them."""

    @property
    def pin(self) -> Pin:
        return self.contents.pin

    @property
    def is_news(self) -> bool:
        return self.old is None or self.old.pin != self.pin

    def staged(self, folder: Path) -> Root:
        write_files(self.contents.files, folder)
        return PinnedRoot(folder, self.pin)


def plan(scope: Scope, request: Request) -> Change:
    """Fetches the source, and changes nothing."""
    spec, source = request.spec, request.spec.recorded(scope.project)
    with fetch(spec) as found:
        offer = survey(subfolder(found.folder, request.path))
        packages = scope.packages()
        same = [p for p in packages.values() if is_from(p.pin, spec, scope)]
        same = [p for p in same if p.pin.path == request.path]
        name = request.name or offer.about.name or (same[0].name if same else _name(request))
        old = next((p for p in packages.values() if p.name.lower() == name.lower()), None)
        # A manifest's name says that it is the same package; a folder's name doesn't.
        if old and old not in same and not (request.name or offer.about.name == name):
            cause = f"A package called {old.name} is already installed, from {old.pin.source}."
            fix = f"Give this one another --name, or replace that one with --name {old.name}."
            raise InputError(cause, fix)
        before = old.pin.only if old and old in same and request.only else ()
        spelt = {p.name if (p := offer.root.get(each)) else each for each in request.only}
        asked = Pin(
            source=source,
            commit=found.commit,
            version=found.version or offer.about.version,
            path=request.path,
            only=tuple(sorted({*before, *spelt})),
            folder_name=name.rpartition("/")[2],
            files={},
        )
        contents = gather(offer, asked, found.folder)
    left_out = [line.replace(f"{offer.root.path}/", "") for line in contents.left_out]
    return Change(
        old.name if old else name,
        old,
        Contents(contents.pin, contents.files, left_out),
        offer.root.layout.ignored_code,
        before if spelt - set(before) else (),
    )


def renewal(scope: Scope, package: Installed) -> Request:
    """What was asked for when the package was installed."""
    pin = package.pin
    return Request(_source_of(pin, scope), pin.path, pin.only, package.name)


def apply(scope: Scope, changes: Sequence[Change]) -> bool:
    """All or none. False if another command has changed one of the packages meanwhile."""
    with scope.locked():
        now = {name.lower(): package.pin for name, package in scope.packages().items()}
        for change in changes:
            if now.get(change.name.lower()) not in (change.old and change.old.pin, change.pin):
                return False
        for change in changes:
            store(scope.place(change.name, change.pin), change.contents.files)
        if news := {change.name: change.pin for change in changes if change.is_news}:
            scope.record(news)
    return True


def pinned_files(scope: Scope, package: Installed) -> dict[str, File]:
    """Fetched again, and exactly as the lock has them."""
    pin, spec = package.pin, _source_of(package.pin, scope)
    with fetch(spec, pin.commit, pin.version) as found:
        if pin.commit and found.commit != pin.commit:
            raise _mismatch(package, f"the commit is {found.commit}")
        sources = Sources(subfolder(found.folder, pin.path))
        licences = licence_files(sources.root, found.folder)
        files, executable = {}, set(pin.executable)
        for name, pinned in pin.files.items():
            path = sources.root / name
            if name not in licences and not os.path.lexists(path):
                raise _mismatch(package, f"{name} is missing")
            data = (licences.get(name) or sources.read(path, text=False)).data
            if digest([data]) != pinned:
                raise _mismatch(package, f"{name} has another hash")
            files[name] = File(data, name in executable)
    return files


def _mismatch(package: Installed, problem: str) -> ErgoError:
    cause = f"{package.pin.source} doesn't match the lock file: {problem}."
    return ErgoError(cause, f"If that is expected, review it with `ergo update {package.name}`.")


def _source_of(pin: Pin, scope: Scope) -> Spec:
    try:
        return parse_source(pin.source, scope.base)
    except InputError as fault:
        raise InputError(fault.cause, fault.fix, path=scope.lock) from None


def is_from(pin: Pin, spec: Spec, scope: Scope) -> bool:
    """At any ref."""
    try:
        return _source_of(pin, scope).identity == spec.identity
    except InputError:
        return False


def _name(request: Request) -> str:
    last = re.split(r"[/:]", request.spec.identity)[-1]
    parts = [ARCHIVE_SUFFIX.sub("", last), *filter(None, [os.path.basename(request.path or "")])]
    name = "/".join(re.sub(r"[^\w.-]+", "-", part, flags=re.ASCII).strip("-.") for part in parts)
    return name if is_package_name(name) else "agents"
