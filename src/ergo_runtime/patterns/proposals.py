"""Settling a proposal. To apply it is a run of that one call, in the session that made it."""

from msgspec.structs import replace

from ..budget import Budget
from ..concurrency import in_thread
from ..engine.step import Step
from ..engine.step_context import context_for
from ..errors import InputError, ToolError
from ..resources.profile import Profile
from ..resources.team import Member, Team
from ..sessions.entries import ApprovalRequested, Dropped, Opening, RunSpec
from ..sessions.journal import Journal
from ..sessions.session import UNDER_WAY, Offer, Session
from ..tools import files


def _offer(session: Session, proposal_id: str) -> Offer:
    offer = next((o for o in session.proposals.values() if o.proposal.id == proposal_id), None)
    if offer is None:
        fix = "It may have been applied or dropped, or its run did not complete."
        raise InputError(f"There is no open proposal '{proposal_id}'.", fix, code="no-proposal")
    return offer


async def drop(journal: Journal, proposal_id: str) -> None:
    offer = _offer(journal.session, proposal_id)
    await journal.record(journal.session.main, Dropped(offer.entry.seq))
    await journal.sync()


def spec_for_applying(session: Session, proposal_id: str) -> RunSpec:
    """The run's first entry uses the proposal up, whatever comes of the call."""
    offer = _offer(session, proposal_id)
    if session.outcome.status in UNDER_WAY and (session.applying or session.run_id == offer.run_id):
        cause = f"Session {session.id} has a run that is {session.outcome.status}."
        raise InputError(cause, "Resume it to its end first, or cancel it.")
    spec, tool = offer.spec, offer.proposal.tool
    maker = spec.team.members[offer.member].profile
    scopes = tuple(rule for rule in maker.scoped_tools if rule.startswith(("!", f"{tool}(")))
    in_part = any(not rule.startswith("!") for rule in scopes)
    whole = (tool,) if tool in maker.all_tools or not in_part else ()
    lead = Profile(name=maker.name, instructions="", tools=whole, scoped_tools=scopes)
    return replace(
        spec,
        team=Team([Member(lead, {})]),
        opening=Opening(tool, offer.proposal.arguments, proposal=offer.entry.seq),
        policy=replace(spec.policy, mode="default", allow=()),
        budget=Budget(),
        plan=False,
        output_schema=None,
    )


async def files_now(step: Step, request: ApprovalRequested) -> dict[str, str] | None:
    """The digests of what the call would write, for a tool whose preview doesn't give them."""
    paths = (request.target or "").splitlines() if step.tool.writes else []
    return await in_thread(lambda: {path: _digest(path) for path in paths}) if paths else None


async def is_outdated(step: Step, request: ApprovalRequested) -> bool:
    """Whether the call would now do something other than what was proposed."""
    preview = await step.tool.preview(step.arguments, context_for(step))
    if preview and request.diff and step.agent.tree.scrub(preview.diff) != request.diff:
        return True
    seen = (preview and preview.seen) or await files_now(step, request)
    return bool(preview and preview.changes_nothing) or (seen or None) != (request.seen or None)


def _digest(path: str) -> str:
    try:
        with files.open_regular(path, path) as file:
            return files.file_digest(file)
    except (OSError, ToolError):
        return files.ABSENT
