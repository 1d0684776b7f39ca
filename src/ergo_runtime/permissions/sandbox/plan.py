"""What one command may see and change, worked out the same way for every platform."""

import os
import stat
from collections import Counter
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field

from .. import git
from ..paths import above, content, follow, outermost, within
from ..programs import places_of_programs
from ..workspace import Workspace
from . import places
from .survey import Findings, Survey

_PACKAGE_STORES = ("site-packages", ".pnpm", "node_modules")


@dataclass(slots=True)
class Plan:
    """All paths are resolved. Of two that apply, the longer one decides."""

    root: str
    home: str = ""
    shown: set[str] = field(default_factory=set)
    """Read-only places outside the workspace."""
    ways: dict[str, str] = field(default_factory=dict)
    """The links that lead to those, with their text."""
    locked: set[str] = field(default_factory=set)
    hidden: set[str] = field(default_factory=set)
    veiled: set[str] = field(default_factory=set)
    """Hidden folders that hold the workspace. Only that and the skills show through."""
    stand_ins: dict[str, bytes] = field(default_factory=dict)
    """What to show in place of git's files."""
    links: dict[str, str] = field(default_factory=dict)
    """Links in the workspace that must keep their text, which no mount can see to."""
    absent: set[str] = field(default_factory=set)
    """Paths that must not come to exist, though their names are harmless."""

    def show(self, place: str) -> None:
        real, links = follow(place)
        # What passes through the workspace may have been pointed anywhere by an earlier command.
        if not any(within(path, {self.root}) for path in (real, *links)):
            self.shown.add(real)
            self.ways |= links

    def guard(self, path: str, into: set[str]) -> None:
        """Put what the path leads to into that set, and keep the way there as it is."""
        real, links = follow(path)
        self.links |= {link: text for link, text in links.items() if within(link, {self.root})}
        inside = within(real, {self.root})
        if not os.path.lexists(real):
            if inside and into is self.locked:
                self.absent.add(real)
        elif inside or (into is self.hidden and within(real, self.shown)):
            into.add(real)

    def pinned(self) -> set[str]:
        """Folders that must not be renamed, since that would carry off what they hold."""
        guarded = (*self.locked, *self.hidden, *self.links)
        folders = {folder for path in guarded for folder in above(path)} - {self.root}
        return {f for f in folders if within(f, {self.root}) and not within(f, self.locked)}


class Planner:
    """One for each agent in a run, so that its later commands find most of the work done."""

    def __init__(self, workspace: Workspace, env: Mapping[str, str], survey: Survey) -> None:
        self.workspace, self.survey, self._env = workspace, survey, env
        self._programs = places_of_programs(workspace.root, env)
        self._secrets: dict[str, list[str]] = {}

    def plan(self) -> Plan:
        root = self.workspace.root
        plan = Plan(root, places.home_of(self._env))
        for place in places.toolchains(self._env):
            plan.show(place)
        for place in plan.shown - self._secrets.keys():
            self._secrets[place] = list(places.secrets_in(place, self.survey))
        secrets = [path for place in plan.shown for path in self._secrets[place]]
        found = self.survey.walk(root)
        work_trees = self._look_outside(plan, found)
        plan.shown = {p for p in plan.shown if not self.survey.hides(p, os.path.isdir(p))}

        for path in (*found.hidden, *secrets, *self.workspace.private, *places.host_sockets()):
            plan.guard(path, plan.hidden)
        plan.hidden.update(found.closed)
        named = (*self.workspace.configuration, *self._programs)
        for path in (*found.locked, *found.git_folders, *named):
            plan.guard(path, plan.locked)
        self._guard_git(plan, found.git_folders, work_trees)
        _guard_link_targets(plan, found.links)
        _guard_hard_links(plan, found)
        if self.workspace.inside_only:
            self._shut_out(plan)
        plan.hidden = outermost(plan.hidden)
        plan.locked = {p for p in outermost(plan.locked) if not within(p, plan.hidden)}
        _quieten_indexes(plan, work_trees)
        if self.workspace.inside_only:  # a link or a `.git` file can name any file
            plan.stand_ins = {
                path: data
                for path, data in plan.stand_ins.items()
                if within(path, {root}) and os.path.realpath(path) == path
            }
        return plan

    def _shut_out(self, plan: Plan) -> None:
        """Hide the neighbours. Even a cover on one of their files would show that it exists."""
        around, own = set(self.workspace.around), {plan.root, *self.workspace.skills}

        def may_show(path: str) -> bool:
            return within(path, own) or not within(path, around)

        plan.shown = set(filter(may_show, plan.shown))
        plan.hidden = set(filter(may_show, plan.hidden)).difference(above(plan.root))
        plan.veiled = {folder for folder in outermost(around) if within(folder, plan.shown)}

    def _look_outside(self, plan: Plan, found: Findings) -> list[str]:
        """Show the skills and the rest of the repository. Gives all the work trees."""
        root, wide = plan.root, places.too_wide(self._env)
        around = (f for f in (root, *above(root)) if os.path.lexists(os.path.join(f, ".git")))
        top = root if self.workspace.inside_only else next(around, root)
        nested = (os.path.dirname(p) for p in found.locked if os.path.basename(p) == ".git")
        trees = list(dict.fromkeys([root if top in wide else top, *nested]))
        further = {trees[0], *self.workspace.skills}
        if not self.workspace.inside_only:  # a `.git` file can name any folder
            further.update(folder for tree in trees for folder in git.folders_of(tree))
        for place in outermost(further - wide):
            if not within(place, {root}):
                plan.show(place)
                found.add(self.survey.walk(place, read_only=True, skip={root}))
        return trees

    def _guard_git(self, plan: Plan, folders: list[str], work_trees: list[str]) -> None:
        own = (os.path.join(folder, name) for folder in folders for name in git.CONFIGS)
        for path in (*git.personal_configs(self._env), *own):
            if os.path.isfile(path):
                place = os.path.join(
                    os.path.realpath(os.path.dirname(path)), os.path.basename(path)
                )
                if within(place, plan.shown) or within(place, {plan.root}):
                    plan.guard(path, plan.hidden)
                    place = os.path.realpath(path)
                plan.stand_ins[place] = git.public_config(content(path))
        for tree in work_trees:
            for path in git.trusted_in(tree, self._env):
                plan.guard(path, plan.locked)


def _guard_link_targets(plan: Plan, links: Iterable[str]) -> None:
    """A hook is often a link to a script among the sources."""
    waiting = set(links)
    while reached := {link for link in waiting if within(link, plan.locked)}:
        waiting -= reached
        for link in reached:
            plan.guard(link, plan.locked)


def _guard_hard_links(plan: Plan, found: Findings) -> None:
    """A file is read-only if it has a name that may not be written, and hidden if one is secret."""
    stores: dict[str, str | None] = {}
    loose = []
    for path in found.hard_linked:
        if (folder := os.path.dirname(path)) not in stores:
            stores[folder] = _package_store(path, plan.root)
        if stores[folder] is None:
            loose.append(path)
    # uv, pnpm and bun link thousands of files to their caches: too many to guard one by one.
    plan.locked.update(filter(None, stores.values()))
    if not loose:
        return
    names, secret = Counter(found.inodes), set()
    for path in plan.hidden:
        with suppress(OSError):
            secret.add(((status := os.stat(path)).st_dev, status.st_ino))
    for path in loose:
        with suppress(OSError):
            status = os.lstat(path)
            if (status.st_dev, status.st_ino) in secret:
                plan.hidden.add(path)
            elif stat.S_ISREG(status.st_mode) and status.st_nlink > names[status.st_ino]:
                plan.locked.add(path)


def _package_store(path: str, root: str) -> str | None:
    for name in _PACKAGE_STORES:
        if (start := path.find(f"/{name}/", len(root))) >= 0:
            return path[: start + 1 + len(name)]
    return None


def _quieten_indexes(plan: Plan, work_trees: list[str]) -> None:
    for tree in work_trees:
        inside = [p for p in plan.hidden - plan.stand_ins.keys() if p.startswith(tree + "/")]
        for folder in git.folders_of(tree)[:1] if inside else ():
            index = os.path.join(folder, "index")
            if quiet := git.index_overlooking(index, (p[len(tree) + 1 :] for p in inside)):
                plan.stand_ins[index] = quiet
