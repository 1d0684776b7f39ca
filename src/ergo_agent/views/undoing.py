"""What an undo did."""

from ergo_runtime.checkpoints.restoring import Reason
from ergo_runtime.checkpoints.undo import UndoReport
from ergo_runtime.text import excerpt
from ergo_runtime.tools.listing import one_line

_LISTED = 40
REASONS: dict[Reason, str] = {
    "edited": "it has also been changed by someone else",
    "cut_off": "a call was cut off, so this may be its change or yours",
    "not_empty": "it holds files that stay",
    "no_folder": "its folder is gone, or is now a link or a file",
    "no_copy": "no copy is kept of a secret or special file",
    "git": "undo never touches .git",
}


def report_lines(report: UndoReport) -> list[str]:
    """For a terminal. Long lists are cut, except that of the files that were left alone."""
    verbs = ("would restore", "would remove", "would leave")
    restored, removed, left = verbs if report.dry_run else ("restored", "removed", "left")
    lines = [*_listed(restored, report.restored), *_listed(removed, report.removed)]
    lines += [f"{left} {one_line(path.path)}: {REASONS[path.reason]}" for path in report.left]
    if report.workspace is None:
        place = f"session {report.session_id}" if report.session_id else "this folder"
        lines.append(f"Nothing to undo in {place}.")
    else:
        verb = "Would undo" if report.dry_run else "Undid"
        but = f", but for {len(report.left):,} left alone" if report.left else ""
        lines.append(f"{verb} a {report.scope} of session {report.session_id}{but}.")
    if report.kept:
        lines.append(f"Copies of what was replaced or not put back: {one_line(report.kept)}")
    if report.uncovered:
        lines.append("These ran outside the sandbox or had no checkpoint, so their changes stay:")
        lines += _listed(" ", tuple(excerpt(command, 200) for command in report.uncovered))
    return lines


def _listed(verb: str, names: tuple[str, ...]) -> list[str]:
    lines = [f"{verb} {one_line(name)}" for name in names[:_LISTED]]
    if len(names) > _LISTED:
        lines.append(f"{verb} {len(names) - _LISTED:,} more (--json lists them)")
    return lines
