"""How events are put into words, for the plain view and the live one."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from ergo_runtime import events
from ergo_runtime.messages import ToolCall, ToolResult, Usage
from ergo_runtime.text import printable
from ergo_runtime.tools.listing import counted

SANDBOXED = " (sandboxed)"
_WIDTH = 160


def one_line(text: str, width: int = _WIDTH) -> str:
    line = printable(" ".join(text[: width * 8].split()))
    return line if len(line) <= width else f"{line[: width - 1]}…"


def call_summary(call: ToolCall) -> str:
    arguments = call.arguments
    keys = ["command", "pattern", "operation", "revision", "path", "agent", "action", "text"]
    keys += ["title"] * call.name.startswith("permit_")
    main = [value for key in keys if isinstance(value := arguments.get(key), str)]
    if call.name in ("subagent", "questionnaire", "propose_plan"):  # shown in their own way
        return one_line(" ".join([call.name, *main]))
    if call.name == "graph" and isinstance(plan := arguments.get("plan"), dict):
        count = len(steps) if isinstance(steps := plan.get("steps"), list) else 0
        return f"graph of {counted(count, 'node')}"
    rest = json.dumps(arguments, ensure_ascii=False) if arguments else ""
    return one_line(f"{call.name} {' '.join(main) or rest}")


def was_withheld(result: ToolResult) -> bool:
    return bool(result.details and result.details.get("withheld"))


def failure_summary(result: ToolResult) -> str:
    """A command's failure is at the end of its output, and any other at the start."""
    lines = result.text.strip().split("\n")
    return one_line(lines[-1] if result.tool_name == "bash" else lines[0])


def retry_notice(event: events.AttemptFailed) -> str:
    return f"{one_line(event.error)} Trying again in {event.retry_in or 0:.1f} s."


def switch_notice(event: events.ModelChanged) -> str:
    return one_line(
        f"Going on with {event.model}, as {event.unavailable} failed: {event.reason}", 300
    )


def spend_lines(result: events.Result) -> list[str]:
    """A line for each agent and model if there are several, and then the total."""
    parts = result.spend if len(result.spend) > 1 else []
    lines = [f"  {one_line(f'{p.agent} on {p.model}')}: {_spent(p.usage, p.cost)}" for p in parts]
    return [*lines, _spent(result.usage, result.cost)] if result.spend else []


def money(cost: float | None) -> str:
    if cost is None:
        return "cost unknown"
    return "under $0.0001" if 0 < cost < 0.0001 else f"${cost:,.4f}"


def _spent(usage: Usage | None, cost: float | None) -> str:
    if usage is None:
        return f"tokens unknown, {money(cost)}"
    cached = f" ({usage.cache_read:,} cached)" if usage.cache_read else ""
    tokens_in = usage.input + usage.cache_read + usage.cache_write
    return f"{tokens_in:,} tokens in{cached}, {usage.output:,} out, {money(cost)}"


def compaction_notice(event: events.Compacted) -> str:
    return f"Compacted the conversation, which had {event.tokens_before:,} tokens."


def todos_of(result: ToolResult) -> list[dict[str, Any]] | None:
    ours = result.tool_name in ("todo", "propose_plan")
    return (result.details or {}).get("todos") if ours else None


def todo_count(todos: Sequence[Mapping[str, Any]]) -> str:
    return f"Todo: {sum(item['done'] for item in todos)} of {len(todos)} done"


def own_call_line(call: events.OwnCall) -> str:
    return f"{one_line(call.title)} (its own tool)"


def plan_todos(plan: events.Plan) -> list[dict[str, Any]]:
    """An external agent's plan, as a checklist."""

    def text(step: events.PlanStep) -> str:
        doing = ", in progress" * (step.status == "in_progress")
        return f"{one_line(step.text, _WIDTH - 32)} ({step.priority} priority{doing})"

    return [{"text": text(step), "done": step.status == "completed"} for step in plan.steps]


def todo_line(item: Mapping[str, Any]) -> str:
    return f"[{'x' if item['done'] else ' '}] {one_line(item['text'])}"
