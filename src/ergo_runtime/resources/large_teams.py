"""A wildcard may reach thousands of agents, and a run uses few of them.

So the log of a large team has only a digest of a delegate's instructions, until it is used.
"""

from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from ..errors import InputError
from .dialects import KNOWN_KEYS, LIMIT_KEYS
from .header import read_document
from .profile import Profile
from .team import Member, Team

MOST_RECORDED_WHOLE = 32


def with_digests(members: list[Member], entries: Sequence[Profile]) -> list[Member]:
    """Mark the delegates whose instructions can wait, since a file has them."""
    if len(members) <= MOST_RECORDED_WHOLE:
        return members
    certain = {profile.path for profile in entries}
    return [
        replace(member, digest=_digest(profile.instructions))
        if (profile := member.profile).path.lower().endswith(".md") and profile.path not in certain
        else member
        for member in members
    ]


def as_recorded(team: Team) -> Team:
    if len(team.members) <= MOST_RECORDED_WHOLE:
        return team
    return replace(team, members=[_bare(m) if m.digest else m for m in team.members])


def _bare(member: Member) -> Member:
    source = replace(member.profile.source, notes=(), lines={})  # only for messages at the start
    return replace(member, profile=replace(member.profile, instructions="", source=source))


def deferred_instructions(member: Member) -> str | None:
    """Those that its delegation must record. Only a resumed run has to read them again."""
    if not member.digest:
        return None
    profile = member.profile
    if profile.instructions:
        return profile.instructions
    document = read_document(Path(profile.path), KNOWN_KEYS, LIMIT_KEYS)
    if document is None or _digest(document.body) != member.digest:
        cause = f"The instructions of '{profile.name}' have changed since the run began."
        raise InputError(cause, "It can be used in the next run.", path=profile.path)
    return document.body


def _digest(text: str) -> str:
    from hashlib import sha256

    return text and sha256(text.encode()).hexdigest()[:32]
