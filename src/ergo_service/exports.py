"""A session as a file."""

from collections.abc import AsyncIterator
from typing import Literal

import msgspec
from msgspec.structs import replace

from ergo_agent.session_index import summary_of
from ergo_runtime.concurrency import in_thread
from ergo_runtime.permissions.policy import Policy
from ergo_runtime.resources.profile import Profile
from ergo_runtime.resources.team import Member, Team
from ergo_runtime.sessions import entries
from ergo_runtime.sessions.jsonl import parse_entry
from ergo_runtime.sessions.store import Log

Format = Literal["markdown", "html", "jsonl"]
ENDINGS = {"markdown": "md", "html": "html", "jsonl": "jsonl"}
MEDIA_TYPES = {"markdown": "text/markdown", "html": "text/html", "jsonl": "application/x-ndjson"}


async def render(
    header: entries.Header,
    pages: AsyncIterator[list[bytes]],
    name: str,
    form: Format,
    *,
    whole: bool,
) -> AsyncIterator[bytes]:
    """Unless it is to be `whole`, it leaves out how the server is set up."""
    header = header if whole else replace(header, cwd="")
    if form == "jsonl":
        yield msgspec.json.encode(header) + b"\n"
        async for piece in _lines(pages, name, whole):
            yield piece
    else:  # a delegate's work is shown within its call, so these need the log in one piece
        log = Log(header, [entry async for page in pages for entry in _parsed(page)])
        yield await in_thread(lambda: _readable(log, name, form))


async def _lines(pages: AsyncIterator[list[bytes]], name: str, whole: bool) -> AsyncIterator[bytes]:
    seq, head, logged_name = 0, None, ""
    async for page in pages:
        lines = []
        for entry, body in zip(_parsed(page), page, strict=True):
            plain = entry if whole else _without_setup(entry)
            lines.append(body if plain is entry else msgspec.json.encode(plain))
            seq, head = seq + 1, head if entry.thread else entry.id
            if isinstance(entry, entries.Named):
                logged_name = entry.name
        yield b"\n".join([*lines, b""])
    if name != logged_name:
        seq += 1
        last = entries.Named(
            name, seq=seq, id=f"{seq:08x}", parent_id=head, timestamp=entries.now()
        )
        yield msgspec.json.encode(last) + b"\n"


def _parsed(page: list[bytes]) -> list[entries.EntryBase]:
    return [parse_entry(body) or entries.EntryBase() for body in page]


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
