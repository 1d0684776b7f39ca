"""Asking the guards of a run's extensions, in order. The first denial stands."""

from collections.abc import Sequence
from functools import partial

from ..engine.agent import Agent
from ..engine.step import Step
from ..errors import ProviderError
from ..messages import Image, Message, Text
from ..permissions.gate import Verdict
from ..providers.model import Request
from ..text import json_value
from ..tools.contract import Reply
from . import Call, Conversation, Output, Scope
from .hosting import Hook, consult


def scope_of(agent: Agent) -> Scope:
    tree = agent.tree
    return Scope(tree.journal.session.id, agent.thread.agents, tree.spec.cwd, tree.deps)


async def objection(step: Step, verdict: Verdict) -> tuple[str, str] | None:
    """`ask` or `deny`, and why. There is no answer that would let a call run."""
    reasons = []
    for hook in step.agent.tree.hooks("before_call"):
        ruling = await consult(hook, scope_of(step.agent), _call(step, verdict))
        reason = step.agent.tree.scrub(ruling.text)
        if ruling.action == "deny":
            return "deny", reason
        if ruling.action:
            reasons.append(reason)
    return ("ask", "; ".join(reasons)) if reasons else None


async def filtered(step: Step, reply: Reply, verdict: Verdict | None = None) -> Reply:
    """Each guard sees what the one before it left."""
    tree = step.agent.tree
    for hook in tree.hooks("after_call"):
        text = tree.scrub("".join(part.text for part in reply.content if isinstance(part, Text)))
        output = Output(text, reply.is_error, sum(isinstance(p, Image) for p in reply.content))
        ruling = await consult(hook, scope_of(step.agent), _call(step, verdict), output)
        if ruling.action == "deny":
            fate = "The call ran" if verdict else "The call failed"
            text = f"{fate}, but its result is withheld: {ruling.text}."
            return Reply([Text(text)], True, _without_content(reply))
        if ruling.action and ruling.text != text:
            reply = Reply([Text(ruling.text)], reply.is_error, _without_content(reply))
    return reply


async def check_request(agent: Agent, model: str, request: Request) -> None:
    for hook in agent.tree.hooks("before_request"):
        sent = _conversation(model, request, request.messages)
        await _text_from(hook, agent, sent, f"The request to {model}")


async def summary_focus(agent: Agent, model: str, messages: Sequence[Message]) -> list[str]:
    focus = []
    for hook in agent.tree.hooks("before_compaction"):
        old = _conversation(model, agent.request, messages)
        focus.append(await _text_from(hook, agent, old, "The summary") or "")
    return focus


async def checked_summary(agent: Agent, summary: str) -> str:
    for hook in agent.tree.hooks("after_compaction"):
        text = await _text_from(hook, agent, summary, "The summary")
        summary = summary if text is None else agent.tree.scrub(text)
    return summary


async def _text_from(hook: Hook, agent: Agent, given: object, subject: str) -> str | None:
    ruling = await consult(hook, scope_of(agent), given)
    if ruling.action == "deny":
        cause = f"{subject} was denied: {agent.tree.scrub(ruling.text)}."
        raise ProviderError(cause, code="denied")
    return ruling.text if ruling.action else None


def _call(step: Step, verdict: Verdict | None) -> Call:
    tier = verdict.tier if verdict else step.tool.tier
    return Call(step.slot.call.id, step.tool.name, json_value(step.arguments), tier)


def _conversation(model: str, request: Request, messages: Sequence[Message]) -> Conversation:
    tools = tuple(tool.name for tool in request.tools)
    return Conversation(model, request.system, tools, partial(json_value, tuple(messages)))


def _without_content(reply: Reply) -> dict[str, object] | None:
    """Of the details, only what later calls rest on: which files were seen, and changed."""
    details = reply.details or {}
    kept: dict[str, object] = {key: details[key] for key in ("seen", "confined") if key in details}
    return (kept | {"diff": ""} if "diff" in details else kept) or None
