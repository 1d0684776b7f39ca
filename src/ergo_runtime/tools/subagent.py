"""The `subagent` tool: one task, several at once, or a chain.

It keeps no state. After a pause it simply runs again, and finished children answer from the log.
"""

from msgspec import Struct

from ..errors import ToolError
from ..messages import Text
from ..status import Outcome
from .context import Task, ToolContext
from .contract import Reply, tool

MAX_TASKS = 8


class Job(Struct, forbid_unknown_fields=True):
    agent: str
    task: str


@tool(tier="read_only", concurrent=False)
async def subagent(
    context: ToolContext,
    agent: str | None = None,
    task: str | None = None,
    tasks: list[Job] | None = None,
    chain: list[Job] | None = None,
) -> Reply:
    """Hand work to another agent. It sees only the task that you write, so make that complete.
    Give exactly one of: `agent` with `task`, `tasks`, or `chain`.

    Args:
        tasks: Up to 8 independent tasks, run at the same time.
        chain: Up to 8 tasks, run in order. `{previous}` in a task stands for the last answer.
    """
    single = [Job(agent or "", task or "")] if agent or task else None
    forms = [jobs for jobs in (single, tasks, chain) if jobs]
    if len(forms) != 1 or not all(job.agent and job.task.strip() for job in forms[0]):
        raise ToolError("Give exactly one of: `agent` with `task`, `tasks`, or `chain`.")
    jobs = forms[0]
    if len(jobs) > MAX_TASKS:
        raise ToolError(f"One call takes at most {MAX_TASKS} tasks, and this has {len(jobs)}.")
    if chain:
        return await _run_chain(context, jobs)
    ends = await context.delegate([Task(n, job.agent, job.task) for n, job in enumerate(jobs)])
    failed = any(outcome.status != "completed" for _, outcome in ends)
    text = _report(jobs[0], *ends[0]) if single else _sections(jobs, ends)
    return Reply([Text(text)], is_error=failed)


async def _run_chain(context: ToolContext, jobs: list[Job]) -> Reply:
    ends: list[tuple[str, Outcome]] = []
    previous = ""
    for number, job in enumerate(jobs):
        task = job.task.replace("{previous}", previous)
        ends += await context.delegate([Task(number, job.agent, task)])
        if ends[-1][1].status != "completed":
            stopped = f"The chain stopped at step {number + 1} of {len(jobs)}."
            return Reply([Text(f"{stopped}\n\n{_sections(jobs, ends)}")], is_error=True)
        previous = ends[-1][1].text
    return Reply([Text(previous)])


def _sections(jobs: list[Job], ends: list[tuple[str, Outcome]]) -> str:
    return "\n\n".join(
        f"## {number}. {job.agent}\n{_report(job, *end)}"
        for number, (job, end) in enumerate(zip(jobs, ends, strict=False), 1)
    )


def _report(job: Job, log: str, outcome: Outcome) -> str:
    if outcome.status == "completed":
        return outcome.text
    lines = [f"{job.agent} did not finish ({outcome.status}): {outcome.error}"]
    if outcome.text:
        lines.append(f"What it had found:\n{outcome.text}")
    if log:
        lines.append(f"Its log: {log}")
    return "\n".join(lines)
