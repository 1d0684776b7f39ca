"""Making the `ToolContext` of one call."""

import asyncio
from collections import ChainMap
from functools import partial
from typing import Any

from ..events import Question, ToolProgress
from ..messages import Usage
from ..sessions.entries import Noted, Spent
from ..sessions.store import MemoryStore
from ..tools.builtin import builtin
from ..tools.context import ToolContext
from .asking import ask_model
from .step import Step


def context_for(step: Step, *, confined: bool = False) -> ToolContext | None:
    if not step.tool.wants_context:
        return None
    from .delegation import delegate  # which imports the loop, and so this file

    agent, gate = step.agent, step.agent.gate
    tree, thread, call_id = agent.tree, agent.thread, step.slot.call.id
    loop = asyncio.get_running_loop()

    def progress(text: str) -> None:
        if step.tool.runs and tree.hooks("after_call"):  # it is the output, not yet filtered
            return
        source = (tree.journal.session.run_id, thread.agents, thread.id)
        event = ToolProgress(*source, call_id, tree.scrub(text))
        if asyncio._get_running_loop() is loop:
            tree.journal.emit(event)
        elif not loop.is_closed():
            loop.call_soon_threadsafe(tree.journal.emit, event)

    async def note(kind: str, data: object) -> None:
        # As it will be read back, and out of reach of whoever gave it.
        await tree.journal.record(thread, Noted(kind, tree.scrub_json(data)))

    async def charge(model: str, cost: float | None, usage: Usage | None) -> None:
        await tree.journal.record(thread, Spent(model, usage, cost))

    step.context = ToolContext(
        workspace=tree.workspace,
        agents=thread.agents,
        idempotency_key=f"{tree.journal.session.id}:{call_id}",
        progress=progress,
        env=dict(tree.child_env),
        may_visit=partial(gate.may_visit, step.tool),
        may_write=lambda path: gate.judge(builtin("write"), {"path": path}).action != "deny",
        _thread=thread,
        seen_files=ChainMap(step.slot.approved_files or {}, thread.seen_files),
        cleanup=tree.cleanup,
        delegate=partial(delegate, agent, step.slot),
        put_question=partial(_put_question, step),
        ask_model=partial(ask_model, agent),
        charge=charge,
        deps=tree.deps,
        note=note,
        notes=tree.journal.session.notes,
        memory=tree.memory,
        seat=thread.start.seat if thread.start else None,
        parallel=tree.spec.options.parallel_tools,
        todos=thread.todos,
        confined=confined,
        may_save=tree.spec.policy.mode != "propose" or type(tree.journal.store) is not MemoryStore,
        is_hidden=gate.hidden_from_commands,
        is_locked=gate.locked_for_commands,
    )
    return step.context


async def _put_question(step: Step, question: Question, *, live: bool = False) -> Any:
    from .consent import put_question

    return await put_question(step, question, live=live)
