"""A session as a file."""

from typing import Literal

import msgspec
from msgspec.structs import replace

from ergo_agent.session_index import summary_of
from ergo_runtime.permissions.policy import Policy
from ergo_runtime.resources.profile import Profile
from ergo_runtime.resources.team import Member, Team
from ergo_runtime.sessions import entries
from ergo_runtime.sessions.jsonl import parse_entry
from ergo_runtime.sessions.manage import name_of
from ergo_runtime.sessions.session import Session
from ergo_runtime.sessions.store import Log

Format = Literal["markdown", "html", "jsonl"]
ENDINGS = {"markdown": "md", "html": "html", "jsonl": "jsonl"}
MEDIA_TYPES = {"markdown": "text/markdown", "html": "text/html", "jsonl": "application/x-ndjson"}


def render(
    header: entries.Header, bodies: list[bytes], name: str, form: Format, *, whole: bool
) -> bytes:
    """Blocks. Unless it is to be `whole`, it leaves out how the server is set up."""
    header = header if whole else replace(header, cwd="")
    log = Log(header, [parse_entry(body) or entries.EntryBase() for body in bodies])
    if form != "jsonl":
        return _readable(log, name, form)
    lines = [
        body if whole or (plain := _without_setup(entry)) is entry else msgspec.json.encode(plain)
        for entry, body in zip(log.entries, bodies, strict=True)
    ]
    if name != name_of(log.entries):
        seq, parent = len(lines) + 1, Session(log).main.head
        last = entries.Named(
            name, seq=seq, id=f"{seq:08x}", parent_id=parent, timestamp=entries.now()
        )
        lines.append(msgspec.json.encode(last))
    return b"\n".join([msgspec.json.encode(header), *lines, b""])


def _readable(log: Log, name: str, form: Format) -> bytes:
    from ergo_agent.exporting.heading import facts, title
    from ergo_agent.exporting.markdown import markdown
    from ergo_agent.exporting.page import page
    from ergo_agent.exporting.transcript import transcript

    summary, write = replace(summary_of(log), name=name), page if form == "html" else markdown
    return write(title(summary), facts(summary), transcript(log, len(log.entries))).encode()


def _without_setup(entry: entries.EntryBase) -> entries.EntryBase:
    """An import takes only the conversation, and so misses none of it."""
    match entry:
        case entries.RunStarted(spec=entries.RunSpec() as spec):
            members = [
                Member(
                    Profile(name=m.profile.name, role=m.profile.role, instructions=""), m.delegates
                )
                for m in spec.team.members
            ]
            bare = entries.RunSpec(
                team=Team(members),
                model=spec.model,
                cwd="",
                policy=Policy(spec.policy.mode),
                options=type(spec.options)(),
                roots=(),
                opening=spec.opening,
            )
            return replace(entry, spec=bare)
        case entries.AgentStarted():
            return replace(entry, instructions=None)
        case entries.Linked():
            return replace(entry, agent="", root="")
    return entry
