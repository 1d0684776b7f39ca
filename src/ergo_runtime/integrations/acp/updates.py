"""What an agent tells of its turn: text, thoughts, its own tool calls, plans, commands, usage."""

import math
from typing import Any, TypeVar

from acp import schema
from msgspec.structs import replace
from pydantic import BaseModel

from ... import events
from ...engine.agent import Agent
from ...messages import Text, Thinking, Usage
from ...sessions.entries import Linked, Reported
from ...text import excerpt, json_text, json_value
from .pipes import Fault

M = TypeVar("M", bound=BaseModel)

MAX_CHARACTERS = 16_000_000
MAX_REPORTS, _MAX_BULK = 50_000, 64_000_000
_MAX_ITEMS = 1000
_DETAIL = 4000
_LINE = 500


def parsed(model: type[M], value: object) -> M:
    """As the SDK reads the wire: an optional field that doesn't fit counts as absent."""
    return model.model_validate(value, context={"acp_wire": True})


class Updates:
    def __init__(self, agent: Agent) -> None:
        self._agent, self._scrub = agent, agent.tree.scrub
        agent.attempt = agent.tree.attempts = agent.tree.attempts + 1
        self._said: list[tuple[bool, list[str]]] = []
        self._calls: dict[str, dict[str, Any]] = {}
        self._reports = self._bulk = self.characters = 0
        self.listening = False
        """Not while a session is loaded, which replays what the log already has."""
        self.tokens: Usage | None = None
        self.cost: float | None = None
        """Like `tokens`, over the agent's whole session."""

    async def take(self, update: dict[str, Any]) -> None:
        match update.get("sessionUpdate"):
            case "available_commands_update":
                listed = parsed(schema.AvailableCommandsUpdate, update).available_commands
                commands = {self._line(c.name): self._line(c.description) for c in listed}
                commands = dict(list(commands.items())[:_MAX_ITEMS])
                if commands != self._agent.thread.commands:
                    await self._report(events.Commands(commands))
            case _ if not self.listening:
                pass
            case "agent_message_chunk" | "agent_thought_chunk" as kind:
                self._stream(_text_in(update.get("content")), kind == "agent_thought_chunk")
            case "tool_call" | "tool_call_update":
                await self._own_call(self.described(update))
            case "plan":
                entries = parsed(schema.AgentPlanUpdate, update).entries[:_MAX_ITEMS]
                steps = [
                    events.PlanStep(self._line(e.content), e.status, e.priority) for e in entries
                ]
                await self._report(events.Plan(steps))
            case "usage_update":
                self._count(parsed(schema.UsageUpdate, update))

    def described(self, update: dict[str, Any]) -> dict[str, Any]:
        """One of its own calls, with what earlier updates said of it."""
        key = parsed(schema.ToolCallUpdate, update).tool_call_id
        call = self._calls.setdefault(key, {})
        call.update({name: value for name, value in update.items() if value is not None})
        return call

    def take_words(self) -> list[Text | Thinking]:
        """What it has said since the last message in the log."""
        said, self._said = self._said, []
        return [(Thinking if thought else Text)(self._scrub("".join(s))) for thought, s in said]

    def spent(self, earlier: Linked) -> tuple[Usage | None, float | None]:
        """Since then. A total that has shrunk was counted afresh."""
        tokens, cost = self.tokens, self.cost
        if tokens and earlier.tokens and tokens.total >= earlier.tokens.total:
            now, then = json_value(tokens).values(), json_value(earlier.tokens).values()
            tokens = Usage(*(max(a - b, 0) for a, b in zip(now, then, strict=True)))
        if cost is not None and cost >= earlier.cost:
            cost -= earlier.cost
        return tokens, cost

    def _stream(self, text: str, thought: bool) -> None:
        if not text:
            return
        self.characters += len(text)
        if self.characters > MAX_CHARACTERS:
            raise Fault(f"sent over {MAX_CHARACTERS:,} characters of text for one prompt.")
        if not self._said or self._said[-1][0] != thought:
            self._said.append((thought, []))
        self._said[-1][1].append(text)
        tree, thread = self._agent.tree, self._agent.thread
        source = (tree.journal.session.run_id, thread.agents, thread.id, self._agent.attempt)
        delta = events.ThinkingDelta if thought else events.TextDelta
        tree.journal.emit(delta(*source, self._scrub(text)))

    async def _own_call(self, fields: dict[str, Any]) -> None:
        call = parsed(schema.ToolCallUpdate, fields)
        key, status = self._line(call.tool_call_id), call.status or "pending"
        report = events.OwnCall(key, self._line(call.title or key), call.kind or "other", status)
        known = self._agent.thread.own_calls.get(key)
        if known and (known.status, known.title) == (status, report.title):
            return
        if not known and self._said and not self._said[-1][1][-1].endswith("\n"):
            self._stream("\n\n", self._said[-1][0])  # what follows is a new paragraph
        if status in ("completed", "failed"):
            del self._calls[call.tool_call_id]
            output = "\n".join(map(_text_in, fields["content"])) if call.content else ""
            output = output or ("" if call.raw_output is None else json_text(call.raw_output))
            report = replace(report, output=excerpt(self._scrub(output), _DETAIL))
        if call.raw_input is not None:
            report = replace(report, input=excerpt(self._scrub(json_text(call.raw_input)), _DETAIL))
        await self._report(report)

    def _count(self, update: schema.UsageUpdate) -> None:
        if (cost := update.cost) and cost.currency.upper() == "USD" and 0 <= cost.amount < math.inf:
            self.cost = cost.amount
        if (used := update.cumulative_usage) and used.total_tokens < 1 << 53:
            read, written = used.cached_read_tokens or 0, used.cached_write_tokens or 0
            output = min(used.output_tokens or 0, used.total_tokens)
            if read + written + output > used.total_tokens:
                read = written = 0
            self.tokens = Usage(used.total_tokens - output - read - written, output, read, written)

    async def _report(self, report: events.Report) -> None:
        self._reports, self._bulk = self._reports + 1, self._bulk + len(json_text(report))
        if self._reports > MAX_REPORTS or self._bulk > _MAX_BULK:
            limits = f"{MAX_REPORTS:,} updates of its calls and plans, or {_MAX_BULK:,} characters"
            raise Fault(f"sent over {limits} of them, for one prompt.")
        await self._agent.tree.journal.record(self._agent.thread, Reported(report))

    def _line(self, text: str) -> str:
        return excerpt(self._scrub(text), _LINE)


def _text_in(block: Any) -> str:
    """Of a content block, or of an item of a tool call's content. Media are only named."""
    match block:
        case {"type": "text", "text": str(text)} | {"resource": {"text": str(text)}}:
            return text
        case {"type": "content", "content": {"type": str(kind)} as inner} if kind != "content":
            return _text_in(inner)
        case {"type": str(kind)}:
            place = block.get("uri") or block.get("path")
            return f"[{kind}: {place}]" if place else f"[{kind}]"
    return ""
