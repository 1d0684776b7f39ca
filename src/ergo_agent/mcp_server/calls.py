"""One tool call: run, ask the user if the run pauses, go on.

A run is never left waiting in memory. It pauses in its log first, so an elicitation of either
protocol and `ergo approve` all go on with it in the same way.
"""

import logging
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import mcp_types as types
import msgspec
from mcp.server.context import ServerRequestContext
from mcp.shared.exceptions import MCPError
from mcp.shared.message import ServerMessageMetadata
from mcp_types.version import MODERN_PROTOCOL_VERSIONS
from pydantic import ValidationError

from ergo_runtime.errors import InputError, SessionBusy
from ergo_runtime.events import Approval, Decision, Result
from ergo_runtime.run import Run
from ergo_runtime.runtime import Runtime
from ergo_runtime.sessions.entries import RunStarted
from ergo_runtime.sessions.session import Session

from .forms import decision_from, form_for
from .offers import ASK_TOOL, Offer
from .progress import Progress
from .results import tool_result

Reply = types.CallToolResult | types.InputRequiredResult

MAX_ROUNDS = 8
"""The official clients give a call up after ten, and then never learn its session."""
MAX_MISFITS = 3
_OWNER = "mcp-offer"

_log = logging.getLogger(__name__)


class _Asking(msgspec.Struct):
    """Between the rounds of a call. A client holds it sealed, as `requestState`."""

    session: str
    asked: list[str] = []
    rounds: int = 0
    misfits: int = 0
    problems: dict[str, str] = {}
    dismissed: bool = False


class Call:
    def __init__(
        self,
        runtime: Runtime,
        offers: Sequence[Offer],
        command_flags: str,
        context: ServerRequestContext[Any],
    ) -> None:
        """It reaches only the sessions of these offers."""
        self._runtime, self._offers, self._context = runtime, offers, context
        self._flags = command_flags
        self.progress = Progress(context.session)

    async def start(self, offer: Offer, prompt: str, session: str | None) -> Reply:
        if session and (earlier := await self._latest(session)).approvals:
            return self._unasked(earlier, "The prompt was not taken, as the last run still waits.")
        run = self._runtime.start(
            offer.entry,
            prompt,
            session=session or None,
            literal=True,
            aside=True,
            origin={_OWNER: offer.mark},
        )
        return await self._settle(await self._follow(run), _Asking(run.session_id))

    async def fetch(self, session: str) -> Reply:
        return tool_result(await self._latest(session), self._flags)

    async def ask_again(self, session: str) -> Reply:
        return await self._settle(await self._latest(session), _Asking(session))

    async def retry(self, state: str, responses: Mapping[str, object]) -> Reply:
        """A later round of a call, in the current protocol."""
        asking = msgspec.json.decode(state, type=_Asking)
        return await self._settle(await self._take(asking, responses), asking)

    async def _settle(self, result: Result, asking: _Asking) -> Reply:
        version = self._context.protocol_version
        while result.approvals and self._can_elicit and not asking.dismissed:
            forms = {
                each.id: form_for(each, version, asking.problems.get(each.id, ""))
                for each in result.approvals
            }
            asking.asked, asking.rounds = list(forms), asking.rounds + 1
            if version not in MODERN_PROTOCOL_VERSIONS:
                result = await self._take(asking, await self._elicit(forms))
            elif asking.rounds > MAX_ROUNDS:
                return self._unasked(result, f"To have the user asked, call {ASK_TOOL}.")
            else:
                state = msgspec.json.encode(asking).decode()
                return types.InputRequiredResult(input_requests=dict(forms), request_state=state)
        return tool_result(result, self._flags)

    def _unasked(self, result: Result, why: str) -> Reply:
        return tool_result(msgspec.structs.replace(result, error=why), self._flags)

    @property
    def _can_elicit(self) -> bool:
        capabilities = self._context.session.client_capabilities
        modes = capabilities.elicitation if capabilities else None
        return modes is not None and (modes.form is not None or modes.url is None)

    async def _elicit(self, forms: Mapping[str, types.ElicitRequest]) -> dict[str, object]:
        """In the older protocols: one after another, until one is left for later."""
        responses: dict[str, object] = {}
        within_call = ServerMessageMetadata(related_request_id=self._context.request_id)
        for key, form in forms.items():
            try:
                response = await self._context.session.send_request(
                    form, types.ElicitResult, metadata=within_call
                )
            except (MCPError, ValidationError) as error:
                _log.warning("The client gave no answer to %s: %s", key, error)
                response = types.ElicitResult(action="cancel")
            responses[key] = response
            if response.action == "cancel":
                break
        return responses

    async def _take(self, asking: _Asking, responses: Mapping[str, object]) -> Result:
        """Only for what was shown and is still open: a terminal may have been quicker."""
        result = await self._latest(asking.session)
        asking.problems, decisions = {}, {}
        for approval in result.approvals:
            response = responses.get(approval.id) if approval.id in asking.asked else None
            if isinstance(response, types.ElicitResult) and (
                decision := self._decide(asking, approval, response)
            ):
                decisions[approval.id] = decision
        if asking.problems:
            asking.misfits += 1
            asking.dismissed |= asking.misfits >= MAX_MISFITS
        if not decisions:
            return result
        try:
            return await self._follow(self._runtime.resume(asking.session, decisions))
        except SessionBusy:
            asking.dismissed = True
            return await self._latest(asking.session)

    def _decide(
        self, asking: _Asking, approval: Approval, response: types.ElicitResult
    ) -> Decision | None:
        try:
            decision = decision_from(response, approval)
        except InputError as error:
            asking.problems[approval.id] = str(error)
            return None
        asking.dismissed |= decision is None
        return decision

    async def _follow(self, run: Run[Any]) -> Result:
        try:
            async for event in run:
                await self.progress.show(event)
            return await run
        finally:
            run.cancel()  # the call may have been cancelled between two events

    async def _latest(self, session_id: str) -> Result:
        """Of a session that only this server has run in. Any other looks as if it weren't there."""
        with suppress(InputError):
            log = await self._runtime.store.read(session_id)
            runs = (entry for entry in log.entries if isinstance(entry, RunStarted))
            marks = {run.spec.origin.get(_OWNER) for run in runs if run.spec}
            is_copy = log.header.imported or log.header.parent
            if not is_copy and any(marks == {offer.mark} for offer in self._offers):
                session = Session(log)
                return session.result(session.outcome)
        raise InputError(
            "This tool has no such session.", "Give the sessionId of one of its results."
        )
