"""Applying a proposal: a run of that one call, in the session that made it."""

from msgspec.structs import replace

from ..budget import Budget
from ..errors import InputError
from ..resources.profile import Profile
from ..resources.team import Member, Team
from ..sessions.entries import Opening, RunSpec
from ..sessions.session import UNDER_WAY, Session


def spec_for_applying(session: Session, proposal_id: str) -> RunSpec:
    """The run's first entry uses the proposal up, whatever comes of the call."""
    offer = next((o for o in session.proposals.values() if o.proposal.id == proposal_id), None)
    if offer is None:
        fix = "It may have been applied already."
        raise InputError(f"There is no open proposal '{proposal_id}'.", fix, code="no-proposal")
    if session.outcome.status in UNDER_WAY and (session.applying or session.run_id == offer.run_id):
        cause = f"Session {session.id} has a run that is {session.outcome.status}."
        raise InputError(cause, "Resume it to its end first, or cancel it.")
    spec, tool = offer.spec, offer.proposal.tool
    maker = spec.team.members[offer.member].profile
    scopes = tuple(rule for rule in maker.scoped_tools if rule.startswith(("!", f"{tool}(")))
    whole = (tool,) if tool in maker.all_tools or not scopes else ()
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
