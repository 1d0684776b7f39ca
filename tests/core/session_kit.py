"""Logs with every kind of entry, made by real runs and seeded moves between them."""

import asyncio
import random

from ergo_runtime import Decision, tool
from ergo_runtime.messages import Text, ToolResult, Usage
from ergo_runtime.sessions import entries, manage
from ergo_runtime.sessions.opening import open_journal
from ergo_runtime.sessions.session import Session
from ergo_runtime.testing import call

from .kit import play, resume, write_agent

WORDS = ["plain", "é\u2028ü", "<b>&amp;", "```", "\x1b[2J", "日本語", '"\\']


@tool
def act(n: float = 0) -> str:
    return f"acted {n}"


def write_team(root):
    write_agent(root, "agent", role="main", tools="todo, subagent, act", delegates="kid")
    write_agent(root, "kid", tools="todo, act")


def read(store, session):
    return asyncio.run(store.read(session))


def context(store, session, head=None):
    thread = Session(read(store, session), head).main
    thread.close_calls()
    return thread.messages


def record(store, session, entry):
    async def main():
        async with open_journal(store, session, lambda _: None, None) as journal:
            if isinstance(entry, entries.Branched):
                await journal.branch(entry.to, entry.summary)
            else:
                await journal.record(journal.session.main, entry)

    asyncio.run(main())


def grow(root, store, seed, steps=12):
    """Gives the session's id. Every text has a number of its own."""
    dice, count = random.Random(seed), iter(range(10**6))

    def words():
        return f"{dice.choice(WORDS)} #{next(count)}#"

    def reply(_):
        calls = [
            call("todo", action="add", text=words()),
            call("act", n=dice.choice([1.0, 1e-7, 3])),
            call("subagent", agent="kid", task=words()),
        ]
        return [words(), *dice.sample(calls, dice.choice([0, 0, 0, 1, 2]))]

    write_team(root)
    script, settings = [reply] * 200, {"store": store, "tools": [act]}
    session = play(root, script, prompt=words(), **settings).result.session_id
    for _ in range(steps):
        now = Session(read(store, session))
        thread, move = now.main, dice.randrange(10)
        starts = [
            seq
            for seq, message in zip(thread.seqs, thread.messages, strict=True)
            if not isinstance(message, ToolResult)
        ]
        if move == 0:
            record(
                store,
                session,
                entries.Branched(dice.randint(0, now.seq), dice.choice(["", words()])),
            )
        elif move == 1:
            asyncio.run(manage.rename(store, session, f"name {next(count)}"))
        elif move == 2:
            record(store, session, entries.Undone((), (f"#{next(count)}#.txt",)))
        elif now.approvals:
            answers = {approval.id: Decision(dice.random() < 0.7) for approval in now.approvals}
            resume(root, script, session, answers, **settings)
        elif move == 3 and starts:
            record(store, session, entries.Spent("a/b", Usage(9, 1), 1.0))
            record(store, session, entries.Compacted(words(), dice.choice([None, *starts[1:]]), 9))
        elif move == 4 and (targets := [seq for seq in thread.seqs[1:] if seq]):
            target = dice.choice(targets)
            is_message = isinstance(read(store, session).entries[target - 1], entries.MessageAdded)
            content = dice.choice([None, [Text(words())]]) if is_message else None
            record(store, session, entries.ContextEdited(target, content))
        else:
            play(root, script, prompt=words(), session=session, **settings)
    return session
