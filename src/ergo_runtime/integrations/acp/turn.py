"""One turn of an external agent, in place of a model's: start it, prompt it, record its answer.

Its process lasts for the turn. What carries over is in the log, and in the agent's own session.
"""

import asyncio
import os
from collections.abc import Awaitable, Callable
from copy import copy
from typing import Literal, TypeVar

from acp import RequestError, schema
from msgspec.structs import replace

from ...engine.agent import Agent
from ...engine.tree import Paused
from ...errors import ProviderError
from ...events import Notice
from ...messages import AssistantMessage, Text
from ...sessions.entries import Linked, MessageAdded, Spent
from ...sessions.session import PROGRAM
from ...text import excerpt, json_text
from ...tokens import size_tokens
from ...tools.environment import child_environment
from . import briefing
from .config import OUTSIDE_THE_GATE, start_tool
from .greeting import (
    AUTH_REQUIRED,
    HELLO,
    SIGN_IN_REQUIRED,
    check_version,
    explained,
    ways_to_sign_in,
)
from .ledger import Ledger, answered, settle_alone
from .link import Link
from .passthrough import servers_for
from .pipes import Fault, started
from .tools import SIGN_IN, tools_of
from .updates import Updates

T = TypeVar("T")

_STOPS: dict[str, Literal["stop", "length", "refusal"]] = {
    "end_turn": "stop",
    "max_tokens": "length",
    "max_turn_requests": "length",
    "refusal": "refusal",
}


class Turn:
    peer: schema.InitializeResponse
    takes: schema.AgentCapabilities

    def __init__(self, agent: Agent) -> None:
        self.agent, self.tree, self.thread = agent, agent.tree, agent.thread
        self.profile, self.session = agent.member.profile, agent.tree.journal.session
        self.external = self.tree.external_agents[self.profile.path]
        self.root = self.tree.workspace.resolve(self.external.workspace_root)
        self.model = f"acp/{self.profile.name}"
        agent.tools = tools_of(agent)
        self.env, keys = self.external.environment(self.tree.env)
        self.tree.lent_keys.update(keys)
        self.updates = Updates(agent)
        self.record: Linked | None = None
        """Set once the prompt is about to be sent."""
        self.signed_in = self.locked_out = False
        self.skipped = False
        """A slash command went alone, so the agent has still to be told what came before it."""

    async def take(self) -> None:
        try:
            await self._take()
        except (Fault, RequestError) as error:
            await self._close_calls()
            cause = f"The external agent '{self.profile.name}' {explained(error)}"
            failure = ProviderError(excerpt(self.tree.scrub(cause), 3000))
            if self.locked_out or error.code == AUTH_REQUIRED:
                failure.code = SIGN_IN_REQUIRED
            raise failure from None

    async def _take(self) -> None:
        earlier = self.thread.link
        if earlier and earlier.run == self.session.run_id and earlier.root != self.root:
            cause = f"can't go on: its workspace root has changed from {earlier.root}."
            raise Fault(cause, "Start a new run.")
        if self.thread.calls:
            await settle_alone(self.agent)
        if reached := self.session.meter.exhausted(self.tree.budget):
            raise self.tree.out_of_budget(*reached)
        if not os.path.isdir(self.root):
            raise Fault(f"has no workspace root: {self.root} is not a folder.", "Create it.")
        env = child_environment(self.tree.env, self.tree.spec.options.pass_env) | self.env
        await self._consent()
        argv = [self.external.command, *self.external.args]
        try:
            async with started(argv, self.root, env) as pipes:
                link = Link(self.agent, pipes, self.root, self.updates, self._check)
                try:
                    stop = await self._converse(link)
                    await link.finish()
                finally:
                    await link.close()
            if stop not in _STOPS:
                raise Fault("cancelled its own turn.")
        except (Fault, RequestError, Paused, asyncio.CancelledError):
            await self._record_unfinished()
            raise
        await self._close_calls()
        await self._record_answer(stop)

    async def _consent(self) -> None:
        """To name it as the entry is consent. Any other start is a call, made once for a task."""
        if self.tree.spec.policy.inside_only:  # the run may have begun without it
            raise Fault("was not started: it can't be kept inside the workspace.")
        name = start_tool(self.profile.name)
        if (verdict := self.agent.gate.judge(self.agent.tools[name], {})).action == "deny":
            raise Fault(f"was not started: {verdict.reason}.")
        if not self.thread.start:
            return
        results = [result for call, result in answered(self.thread.messages) if call.name == name]
        if not results:
            arguments = {
                "command": self.profile.external,
                "task": "\n".join(b.text for b in self.thread.asked[0].content if type(b) is Text),
                "workspace_root": self.root,
                "warning": OUTSIDE_THE_GATE,
            }
            results = [await Ledger(self.agent, list).settle(name, arguments)]
        if results[-1].is_error:
            raise Fault(f"was not started. {results[-1].text}")

    async def _converse(self, link: Link) -> str:
        self.peer = await link.request("initialize", HELLO, schema.InitializeResponse)
        check_version(self.peer)
        self.takes = self.peer.agent_capabilities or schema.AgentCapabilities()
        mcp = self.takes.mcp_capabilities or schema.McpCapabilities()
        servers = servers_for(self.tree, self.external, mcp, self._tell)
        place: dict[str, object] = {"cwd": self.root, "mcpServers": servers}
        earlier = self.thread.link
        interrupted = bool(earlier and earlier.run == self.session.run_id)
        record = await self._signing_in(link, lambda: self._open_session(link, place))
        record.asked = earlier.asked if earlier and interrupted else self.session.seq
        return await self._signing_in(link, lambda: self._prompt(link, record, interrupted))

    async def _open_session(self, link: Link, place: dict[str, object]) -> Linked:
        earlier, more = self.thread.link, self.takes.session_capabilities
        method = "session/resume" if more and more.resume is not None else "session/load"
        if earlier and earlier.agent == self.profile.path and earlier.owner == self.session.id:
            obstacle = "it can't load sessions"
            if earlier.root != self.root:
                obstacle = f"its workspace root has changed from {earlier.root}"
            elif method == "session/resume" or self.takes.load_session:
                try:
                    link.session = earlier.session
                    params = {"sessionId": earlier.session, **place}
                    await link.request(method, params, schema.LoadSessionResponse)
                    return replace(earlier)
                except RequestError as error:
                    link.session, obstacle = "", f"it {explained(error).rstrip('.')}"
                    if error.code == AUTH_REQUIRED:
                        raise
            instead = "A new one is told what was said, but not what its own tools found."
            self._tell(f"does not resume its last session: {obstacle}. {instead}")
        link.session = (
            await link.request("session/new", place, schema.NewSessionResponse)
        ).session_id
        return Linked(self.profile.path, link.session, self.root, self.session.id)

    async def _prompt(self, link: Link, record: Linked, interrupted: bool) -> str:
        news = briefing.since(self.thread, record.told)
        # A second try, after a sign-in, follows whatever the first had done.
        work = briefing.since(self.thread, record.asked)
        interrupted |= bool(self.record and (answered(work) or self.thread.own_calls))
        if interrupted:
            link.ledger.resume(work)
        parts = briefing.briefing(self.thread, news, interrupted=interrupted)
        self.skipped = not interrupted and len(news) > 1 and briefing.is_command(news)
        if self.skipped and not record.told:
            self._tell("gets this command alone, in a session that lacks the earlier conversation.")
        if (shape := self.agent.shape) and not briefing.is_command(news):
            wish = "End with your answer as JSON alone, which fits this JSON Schema:"
            parts.append(Text(f"{wish}\n{json_text(shape.schema)}"))
        prompt = briefing.blocks(
            parts, self.takes.prompt_capabilities or schema.PromptCapabilities()
        )
        self.record = replace(record, run=self.session.run_id)
        await self.tree.journal.record(self.thread, replace(self.record))
        await self.tree.journal.sync()
        self.tree.stop_if_cancelled()
        self.updates.listening = True
        params = {"sessionId": link.session, "prompt": prompt}
        return (await link.request("session/prompt", params, schema.PromptResponse)).stop_reason

    async def _signing_in(self, link: Link, attempt: Callable[[], Awaitable[T]]) -> T:
        try:
            return await attempt()
        except RequestError as error:
            if error.code != AUTH_REQUIRED or self.signed_in:
                raise
        self.signed_in = self.locked_out = True
        method = await self._way_to_sign_in(link)
        self._tell(f"asks for a sign-in, by its method '{method}'.")
        await link.request("authenticate", {"methodId": method}, schema.AuthenticateResponse)
        self.locked_out = False
        return await attempt()

    async def _way_to_sign_in(self, link: Link) -> str:
        ways, chosen = ways_to_sign_in(self.peer), self.external.auth_method
        if not ways or (chosen and chosen not in ways):
            fix = f"Set authMethod to one of: {', '.join(ways)}." if ways else ""
            cause = f"needs a sign-in, and has no method {f'{chosen!r} ' * bool(chosen)}for Ergo."
            raise Fault(cause, fix or "Sign in with its own command, then try again.")
        if chosen or len(ways) == 1:
            return chosen or next(iter(ways))
        arguments = {"methods": ways}
        async with link.ledger.turn():
            known = [r for c, r in answered(self.thread.messages) if c.name == SIGN_IN]
            fresh = await link.ledger.recall(SIGN_IN, arguments)
            result = fresh or next((r for r in reversed(known) if r.text in ways), None)
            result = result or await link.ledger.settle(SIGN_IN, arguments)
        if result.is_error:
            raise Fault(f"needs a sign-in. {result.text}")
        return result.text

    def _check(self) -> None:
        """The budget, with what the agent has reported of this turn."""
        if self.record:
            meter = self.session.meter
            tokens, cost = self.updates.spent(self.record)
            used = copy(meter)
            used.tokens += tokens.total if tokens else 0
            used.cost += cost or 0
            if reached := used.exhausted(self.tree.budget):
                raise self.tree.out_of_budget(*reached)

    async def _record_answer(self, stop: str) -> None:
        assert self.record
        words = self.updates.take_words()
        if not any(isinstance(block, Text) and block.text.strip() for block in words):
            words.append(Text("(It ended its turn with no more to say.)"))
        tokens, cost = self.updates.spent(self.record)
        reply = AssistantMessage([*words], _STOPS[stop], stop, self.model, tokens, cost)
        estimate = 0 if tokens else size_tokens(self.updates.characters)
        await self.tree.journal.record(self.thread, MessageAdded(reply, estimate=estimate))
        told = self.record.told if self.skipped else self.session.seq
        await self._record_totals(replace(self.record, run="", told=told))

    async def _record_unfinished(self) -> None:
        if not self.record:
            return
        journal = self.tree.journal
        if (words := self.updates.take_words()) and not self.thread.calls:
            await journal.record(
                self.thread, MessageAdded(AssistantMessage([*words], model=PROGRAM))
            )
        tokens, cost = self.updates.spent(self.record)
        estimate = 0 if tokens else size_tokens(self.updates.characters)
        await journal.record(self.thread, Spent(self.model, tokens, cost, estimate))
        await self._record_totals(self.record)

    async def _record_totals(self, record: Linked) -> None:
        cost = record.cost if self.updates.cost is None else self.updates.cost
        record = replace(record, tokens=self.updates.tokens or record.tokens, cost=cost)
        await self.tree.journal.record(self.thread, record)

    async def _close_calls(self) -> None:
        for slot in [slot for slot in self.thread.calls.values() if not slot.result]:
            result = slot.abandoned(self.tree.partial_outputs.pop(slot.call.id, ""))
            await self.tree.journal.record(self.thread, MessageAdded(result))

    def _tell(self, text: str) -> None:
        source = (self.session.run_id, self.thread.agents, self.thread.id)
        self.tree.journal.emit(Notice(*source, self.tree.scrub(f"{self.profile.name} {text}")))
