"""One sync, from the sources to the folder."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ergo_agent.files import locked_folder
from ergo_agent.project import find_project
from ergo_runtime.errors import InputError

from .folder import Folder
from .selection import project_roots, select
from .target import Target
from .writer import Remark, Writer


@dataclass(frozen=True, slots=True)
class Outcome:
    folder: Folder
    remarks: list[Remark]
    faults: list[InputError]
    warnings: list[str]


def sync(
    targets: Sequence[Target], root: Path | None, agent: str | None, *, check: bool
) -> Outcome:
    """Into the working folder. With `check` it only works out what would change."""
    project = find_project(Path.cwd())
    with locked_folder(project.folder, required=False):
        folder, own = Folder(project.folder), project_roots(project)
        selection = select(project, own, root, agent)
        if not (selection.members or selection.extras or selection.faults or project.synced):
            fix = "Add agents/NAME.md, name a root with --root, or a default agent with -a."
            raise InputError("There is nothing to sync.", fix, path=root or project.folder)
        neighbours = [profile for each in own for profile in each.agents.usable.values()]
        remarks: list[Remark] = []
        faults, unfit = list(selection.faults), set[str]()
        for target in targets:
            writer = Writer(selection, target, folder.place, str(project.folder), neighbours)
            writer.write()
            remarks += writer.remarks
            faults += writer.faults
            unfit |= writer.unfit
        # A broken source looks like a deleted one, but an agent that was narrowed must not linger.
        prefixes = tuple(prefix for target in targets for prefix in target.places.prefixes)
        folder.sweep(prefixes, lambda name: not faults or name in unfit)
        if not check:
            folder.apply()
    warnings = [*selection.warnings, *_cursor_warning(targets, project.folder, folder)]
    return Outcome(folder, remarks, faults, list(dict.fromkeys(warnings)))


def _cursor_warning(targets: Sequence[Target], project: Path, folder: Folder) -> list[str]:
    """Cursor falls back on Claude Code's file, so leaving an agent out doesn't keep it out."""
    present = {*folder.writes, *folder.unchanged}
    if not (project / ".cursor").is_dir() and all(each.name != "cursor" for each in targets):
        return []
    names = [
        Path(path).stem
        for path in sorted(present)
        if path.startswith(".claude/agents/")
        and (own := path.replace(".claude", ".cursor", 1)) not in present
        and (own in folder.removals or not (project / own).exists())
    ]
    cause = "Cursor also loads .claude/agents and ignores their lists of tools"
    return [f"{cause}, so there these GAIN every tool: {', '.join(names)}."] if names else []
