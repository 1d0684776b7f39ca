"""A program that kills a delegating run at seeded points, resumes it, and audits the disk.

Usage: crash_rig.py FOLDER FIRST:LAST:STEP [GUARD_TO_REMOVE]. It prints one JSON object.

Each life of a run is a forked process, which ends at a pause, at the answer, or by SIGKILL. The
points are made by wrapping the store, the tools and the model: the product has no hooks.
"""

import asyncio
import json
import os
import random
import signal
import subprocess
import sys
import traceback
from collections import Counter
from pathlib import Path

import msgspec

from ergo_runtime import Decision, FileStore, Policy, Question, Runtime, ToolContext, tool
from ergo_runtime.messages import (
    AssistantMessage,
    ToolCall,
    ToolResult,
    Usage,
    UserMessage,
    text_of,
)
from ergo_runtime.permissions.gate import Verdict
from ergo_runtime.sessions import entries
from ergo_runtime.sessions.session import Session
from ergo_runtime.testing import ScriptedModel, call
from ergo_runtime.tools.contract import Tool

POINTS = 200
AGENTS = {
    "chief": "role: main\ntools: subagent, questionnaire, pay, write\ndelegates: lead",
    "lead": "role: sub\ntools: subagent, mail\ndelegates: worker",
    "worker": "role: meta\ntools: read, edit, bash, pay, mail, book",
}
POLICY = Policy(allow=["mail", "edit(b.txt)", "bash(echo sh-allowed *)"])
STEERING, FOLLOW_UP = "Keep it short.", "Now pay the last bill."


def shell(mark):
    return call("bash", command=f"echo {mark} >> effects")


def edit(name):
    return call(
        "edit", path=f"{name}.txt", edits=[{"oldText": "END", "newText": f"ed-{name}\nEND"}]
    )


def jobs(*tasks):
    return [{"agent": "worker", "task": task} for task in tasks]


# The replies for each first message.
SCRIPT = {
    "Go.": [
        call("questionnaire", questions=[{"id": "colour", "prompt": "Which?"}]),
        call("subagent", agent="lead", task="lead"),
        [call("write", path="c.txt", content="wr-c\n"), call("pay", mark="py-refused")],
        "First answer.",
        call("pay", mark="py-follow"),
        "Last answer.",
    ],
    "lead": [
        call("subagent", tasks=jobs("left", "right")),
        [call("subagent", chain=jobs("first", "after {previous}")), call("mail", mark="py-lead")],
        "Led.",
    ],
    "left": [call("read", path="a.txt"), [edit("a"), shell("sh-left")], "Left."],
    "right": [
        [call("mail", mark="py-m1"), call("mail", mark="py-m2")],
        shell("sh-right"),
        "Right.",
    ],
    "first": [call("book", mark="py-book"), call("read", path="b.txt"), edit("b"), "one"],
    "after one": [[call("pay", mark="py-chain"), shell("sh-allowed")], "two"],
}
MARKS = [
    *("ed-a", "ed-b", "wr-c", "sh-left", "sh-right", "sh-allowed"),
    *("py-follow", "py-lead", "py-m1", "py-m2", "py-book", "py-chain"),
]


def leave(mark):
    with open("effects", "a") as file:
        file.write(f"{mark}\n")
    return "Done."


@tool(tier="external")
def pay(mark: str) -> str:
    return leave(mark)


@tool(tier="external", concurrent=True)
async def mail(mark: str) -> str:
    await asyncio.sleep(0)
    return leave(mark)


@tool(tier="external", asks=True)
async def book(context: ToolContext, mark: str) -> str:
    seat = await context.put_question(Question("Which seat?", {"type": "string"}))
    return leave(mark if seat == "blue" else "wrong-seat")


def effects():
    files = [Path("effects"), *Path().glob("*.txt")]
    return Counter(line for f in files for line in f.read_text().split() if line != "END")


def decide(approval):
    """A careful user, who looks at the disk only when told that the outcome is unknown."""
    if approval.question:
        return Decision(True, answer="blue" if approval.tool == "book" else {"colour": "blue"})
    shown = json.dumps(approval.arguments)
    done = "before a crash" in approval.reason and any(mark in shown for mark in effects())
    return Decision(not done and "py-refused" not in shown)


class Life:
    """One process of a run. It dies at the `fatal` point: a kind ("" is any) and a number."""

    def __init__(self, fatal, report, guard):
        (self.kind, self.left), self.report, self.guard = fatal, report, guard

    def say(self, *words):
        os.write(self.report, json.dumps(words).encode() + b"\n")

    def point(self, kind, last_act=lambda: None):
        self.left -= kind.startswith(self.kind)
        self.say("point", kind)
        if self.left == -1:
            last_act()
            self.say("killed", kind)
            os.kill(os.getpid(), signal.SIGKILL)

    async def reply(self, request, deltas):
        self.point("request")
        check_order(request.messages)
        turn = sum(isinstance(message, AssistantMessage) for message in request.messages)
        step = SCRIPT[text_of(request.messages[0])][turn]
        reply = await ScriptedModel([step]).reply(request, deltas)
        await asyncio.sleep(0)
        reply.usage = Usage(1, 0)
        return reply

    def store(self):
        life = self

        class Store(FileStore):
            async def append(self, batch, expected_seq, lease):
                if life.guard == "record" and isinstance(old := batch[0], entries.ToolStarted):
                    batch = [entries.Foreign(seq=old.seq, id=old.id, thread=old.thread)]
                line = msgspec.json.encode(batch[0])

                def tear():  # one time in four, only the newline is missing
                    cut = random.Random(expected_seq).randrange(1, len(line) * 4 // 3)
                    with self.path(lease.session_id).open("ab+") as file:
                        file.seek(-1, os.SEEK_END)
                        file.write(b"\n" * (file.read() != b"\n") + line[:cut])

                life.point("before append")
                life.point("torn append", tear)
                await super().append(batch, expected_seq, lease)
                life.say("stored", line.decode())
                life.point("after append")

            async def discard(self, session_id, posted_id):
                life.point("before discard")
                await super().discard(session_id, posted_id)

        return Store("../log")

    def wrap(self):
        run_tool, popen, amend = Tool.call, subprocess.Popen.__init__, Verdict._replace

        async def call_tool(tool, arguments, context):
            if tool.tier != "read_only":
                self.point("before effect")
            reply = await run_tool(tool, arguments, context)
            if tool.tier != "read_only":
                self.point("after effect")
            return reply

        def start_process(process, *arguments, pass_fds=(), **settings):
            # With the pipe, so that the user waits for a command that outlives its run.
            popen(process, *arguments, pass_fds=(*pass_fds, self.report), **settings)

        def unless_for_a_crash(verdict, **changes):
            return verdict if "crash" in changes.get("reason", "") else amend(verdict, **changes)

        Tool.call, subprocess.Popen.__init__ = call_tool, start_process
        if self.guard == "question":
            Verdict._replace = unless_for_a_crash

    async def live(self, session, decisions, attached):
        async def approver(approval):
            self.point("approver")
            return decide(approval) if attached and approval.tool != "questionnaire" else None

        self.wrap()
        settings = {"model": self, "policy": POLICY, "approver": approver, "store": self.store()}
        async with Runtime("../root", tools=[pay, mail, book], **settings) as runtime:
            run = runtime.resume(session, decisions) if session else runtime.start("chief", "Go.")
            result = await run
        self.say("ended", result.status, result.error)


def check_order(messages):
    due = []
    for message in messages:
        if isinstance(message, ToolResult):
            assert message.tool_call_id == due.pop(0)
        else:
            assert not due, "a message came between a call and its result"
            due = [block.id for block in message.content if isinstance(block, ToolCall)]
    assert not due


def fork_life(fatal, guard, *arguments):
    """What it reported."""
    source, sink = os.pipe()
    if not (pid := os.fork()):
        try:
            asyncio.run(Life(fatal, sink, guard).live(*arguments))
        except BaseException:
            traceback.print_exc()
            os._exit(1)
        os._exit(0)
    os.close(sink)
    with open(source) as pipe:
        said = [json.loads(line) for line in pipe]
    code = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    assert code == (-signal.SIGKILL if said and said[-1][0] == "killed" else 0), said[-1:]
    return said


def at_once(coroutine):
    """Reading a store never waits."""
    try:
        coroutine.send(None)
    except StopIteration as end:
        return end.value
    raise AssertionError(coroutine)


def trial(folder, kills, attached, guard=None):
    """Each of `kills` counts points from the one before. Gives all reports, and the faults."""
    for name, keys in AGENTS.items():
        (folder / "root/agents").mkdir(parents=True, exist_ok=True)
        (folder / f"root/agents/{name}.md").write_text(f"---\ndescription: x\n{keys}\n---\nWork.")
    (folder / "app").mkdir()
    os.chdir(folder / "app")
    Path("effects").touch()
    for name in ("a.txt", "b.txt"):
        Path(name).write_text("END\n")
    store, reports, sent, kills = FileStore("../log"), [], False, [*kills, ("", 10**9)]
    for _ in range(40):
        log = next((at_once(store.read(header.id)) for header, _ in store.recent()), None)
        session = log and Session(log)
        if session and session.outcome.status not in ("running", "paused"):
            return reports, audit(session, log, reports, at_once(store.inbox(session.id)))
        waiting = session.approvals if session else []
        if waiting and not sent:
            sent, runtime = True, Runtime("../root", store=store)
            asyncio.run(runtime.send(session.id, FOLLOW_UP, follow_up=True))
            asyncio.run(runtime.send(session.id, STEERING))
        decisions = {approval.id: decide(approval) for approval in reversed(waiting)}
        reports += (said := fork_life(kills[0], guard, session and session.id, decisions, attached))
        kind, left = kills.pop(0)
        left -= sum(words[0] == "point" and words[1].startswith(kind) for words in said)
        if left >= 0:
            kills.insert(0, (kind, left))
    raise AssertionError("The run makes no headway.")


def audit(session, log, reports, inbox):
    found, kept = effects(), {msgspec.json.encode(entry).decode() for entry in log.entries}
    faults = [f"lost {mark}" for mark in MARKS if not found[mark]]
    faults += [f"doubled {mark}" for mark, times in found.items() if times > 1]
    faults += [f"unwanted {mark}" for mark in found.keys() - MARKS]
    faults += [f"forgot {r[1]}" for r in reports if r[0] == "stored" and r[1] not in kept]
    heard = [text_of(m) for m in session.main.messages if isinstance(m, UserMessage)]
    facts = {
        "end": ((session.outcome.status, session.outcome.text), ("completed", "Last answer.")),
        "messages": ((heard, list(inbox)), (["Go.", STEERING, FOLLOW_UP], [])),
        "agents": (len(session.threads), len(SCRIPT)),
        "tokens": (session.meter.tokens, sum(map(len, SCRIPT.values()))),
    }
    return faults + [f"{name}: {got}" for name, (got, wanted) in facts.items() if got != wanted]


def warm_up():
    """What each life would import for itself."""
    from ergo_runtime.permissions.shell import line, review, standing  # noqa: F401
    from ergo_runtime.schema_check import misfit
    from ergo_runtime.tools.builtin import BUILTIN_NAMES, builtin

    misfit([builtin(name).name for name in BUILTIN_NAMES], {})


def main(folder, span, guard=None):
    warm_up()
    folder, dice, plans = Path(folder), random.Random(5), []
    for attached in (False, True):
        reports, faults = trial(folder / f"whole-{attached}", [], attached, guard)
        assert not faults, faults
        kinds = [words[1] for words in reports if words[0] == "point"]
        # All the rare points, and a sample of the many around appends.
        points = [n for n, kind in enumerate(kinds) if "append" not in kind and kind != "request"]
        rest = [n for n in range(len(kinds)) if n not in points]
        points += dice.sample(rest, POINTS // 2 - len(points))
        # Counted within their kind, since parallel agents interleave differently each time.
        plans += [(kinds[n], kinds[:n].count(kinds[n]), attached) for n in points]
    # By kind, so that a stride meets them all. First come those that the guards are there for.
    plans.sort(key=lambda plan: (plan[0] != "after effect", plan))
    again = [[("", dice.randrange(20)) for _ in range(dice.randrange(3))] for _ in plans]
    outcome = {"trials": 0, "kills": Counter(), "faults": []}
    chosen = slice(*map(int, span.split(":")))
    for (kind, point, attached), more in list(zip(plans, again, strict=True))[chosen]:
        name = f"{kind} {point} {attached}"
        reports, faults = trial(folder / name, [(kind, point), *more], attached, guard)
        kills = [words[1] for words in reports if words[0] == "killed"]
        outcome["trials"] += bool(kills)
        outcome["kills"].update([*kills, *["resume"] * len(kills[1:])])
        outcome["faults"] += [f"{name}: {fault}" for fault in faults]
    print(json.dumps(outcome))


if __name__ == "__main__":
    main(*sys.argv[1:])
