"""What stands above a transcript."""

from ..session_index import SessionSummary
from ..views.wording import one_line


def title(summary: SessionSummary) -> str:
    return one_line(summary.name or summary.prompt or f"Session {summary.id}", 100)


def facts(summary: SessionSummary) -> dict[str, str]:
    found = {
        "Session": summary.id,
        "Copied from": summary.parent or "",
        "Agent": summary.agent,
        "Folder": summary.cwd,
        "Status": summary.status,
        "Updated": f"{summary.updated.astimezone():%Y-%m-%d %H:%M %Z}",
    }
    return {name: one_line(value, 1000) for name, value in found.items() if value}
