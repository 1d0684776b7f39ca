"""What a log adds up to. It changes only by `apply`, and holds nothing that the log doesn't."""

from bisect import bisect
from collections.abc import Iterator
from typing import Any, NamedTuple

import msgspec

from .. import events
from ..budget import Budget, Meter
from ..errors import StoreError
from ..messages import AssistantMessage, ToolResult, text_of
from ..permissions.policy import Mode, stricter
from ..spend import total
from ..status import TRANSITIONS, Outcome
from . import entries
from .store import Log
from .thread import OpenCall, Thread

PROGRAM = "ergo/program"
"""As the model of a message that the runtime wrote itself."""
PLAN_TOOL = "propose_plan"
UNDER_WAY = ("running", "paused", "stopped")
_PATHS_TOLD = 50

_Source = tuple[str, tuple[str, ...], int, int]


def undo_note(undone: entries.Undone) -> str:
    listed, more = undone.paths[:_PATHS_TOLD], len(undone.paths) - _PATHS_TOLD
    names = ", ".join(listed) + (f" and {more:,} more" if more > 0 else "")
    return f"[The user undid your changes to: {names}]"


class Offer(NamedTuple):
    """A proposal, with what is needed to apply it."""

    proposal: events.Proposal
    entry: entries.Proposed
    run_id: str
    spec: entries.RunSpec
    member: int


class Session:
    """The branch that ends at `head`; by default, at the log's last entry."""

    spec: entries.RunSpec
    """Of the latest run. Unset until `run_id` is."""

    def __init__(self, log: Log, head: int | None = None) -> None:
        self.id = log.header.id
        self.seq = 0
        self.main = Thread(0)
        self.threads = {0: self.main}
        """Those of the latest run."""
        self.run_id = ""
        self.outcome = Outcome("completed")
        self.budget, self.meter = Budget(), Meter()
        self.planning = False
        self.mode: Mode = "plan"
        """The latest run's, as the user has changed it since."""
        self.allowed: tuple[str, ...] = ()
        """The rules that the user has added during the run."""
        self.unavailable: set[str] = set()
        """The models that the run has given up."""
        self.delivered: set[str] = set()
        """The ids of messages from the inbox."""
        self.proposals: dict[int, Offer] = {}
        """Those that can still be applied, of every run, by `seq`."""
        self.applying: Offer | None = None
        self.notes: dict[str, list[Any]] = {}
        """Of the latest run, by kind."""
        try:
            path = entries.branch(log.entries, len(log.entries) if head is None else head)
            own_from = bisect(path, log.header.imported, key=lambda entry: entry.seq)
            for entry in path[:own_from]:
                self.apply(entry)
            if own_from:
                self._disown()
            for entry in path[own_from:]:
                self.apply(entry)
        except (LookupError, AttributeError, TypeError, ValueError):
            cause = f"Entry {self.seq} of session {self.id} refers to one that isn't there."
            raise StoreError(cause, "The log is damaged; start a new session.") from None
        self.seq = len(log.entries)

    def apply(self, entry: entries.EntryBase) -> events.Event | None:
        """Take in the next entry, and give the event that it stands for."""
        self.seq = seq = entry.seq
        thread = self.threads[entry.thread]
        thread.head = entry.id
        source = (self.run_id, thread.agents, thread.id, seq)
        match entry:
            case entries.MessageAdded():
                return self._add_message(entry, thread, source)
            case entries.ToolStarted():
                slot = thread.calls[entry.call_id]
                slot.started, slot.request, slot.decision, slot.suspended = entry, None, None, False
                if self.planning and not thread.id and slot.call.name == PLAN_TOOL:
                    self.planning = False
                return events.ToolStarted(*source, slot.call, entry.confined)
            case entries.ApprovalRequested():
                self._come_to_rest(entry)
                slot = thread.calls[entry.call_id]
                slot.request, slot.decision = entry, None
                if entry.question:
                    slot.suspended = not entry.live
                else:
                    slot.approved_files = entry.seen
                return events.ApprovalRequested(*source, self.approval(thread, slot, entry))
            case entries.ApprovalDecided():
                self._decide(entry, thread.calls[entry.call_id])
                key = f"{self.id}-{entry.request}"
                return events.ApprovalDecided(*source, key, entry.approved, entry.rules, entry.by)
            case entries.RunStarted():
                return self._start_run(entry)
            case entries.StatusChanged():
                self._move(entry)
                if entry.outcome.status == "running":
                    return self._resumed(source)
            case entries.AgentStarted():
                return self._start_agent(entry, thread)
            case entries.AgentFinished(outcome=outcome):
                thread.outcome = outcome
                return events.AgentFinished(*source, outcome.status, outcome.text, outcome.error)
            case entries.ModelChanged():
                self.unavailable.add(entry.unavailable)
                return events.ModelChanged(*source, entry.unavailable, entry.model, entry.reason)
            case entries.ModeChanged():
                self.mode = stricter(self.spec.policy.mode, entry.mode)
            case entries.Proposed():
                return events.Proposed(*source, self._offer(entry, thread))
            case entries.Dropped():
                self.proposals.pop(entry.proposal, None)
            case entries.Reported(report=report):
                if isinstance(report, events.OwnCall):
                    thread.own_calls[report.id] = report
                elif isinstance(report, events.Commands):
                    thread.commands = report.commands
                return events.Reported(*source, report)
            case entries.Linked():
                thread.link = entry
            case entries.Noted():
                self.notes.setdefault(entry.kind, []).append(entry.data)
            case entries.Spent():
                self.meter.charge(thread.name, entry.model, entry.usage, entry.cost, entry.estimate)
            case entries.Compacted():
                thread.compact(entry.summary, entry.first_kept, seq)
                return events.Compacted(*source, entry.summary, entry.tokens_before)
            case entries.ContextEdited():
                thread.edit(entry.target, entry.content)
            case entries.Branched():
                self._end_branch(entry.summary)
            case entries.Foreign() if entry.note:
                thread.tell(entry.note, seq)
            case entries.Undone():
                self._tell_of(entry)
        return None

    def check_move(self, to: Outcome) -> None:
        if to.status not in TRANSITIONS[self.outcome.status]:
            raise StoreError(
                f"Session {self.id} is {self.outcome.status}, and can't become {to.status}."
            )

    def result(self, outcome: Outcome, unread: tuple[str, ...] = ()) -> events.Result:
        approvals = self.approvals if outcome.status == "paused" else []
        typed = (
            outcome.status == "completed" and self.run_id and self.spec.output_schema is not None
        )
        made = (offer for offer in self.proposals.values() if offer.run_id == self.run_id)
        whole = total(self.meter.spend.values())
        return events.Result(
            run_id=self.run_id,
            agents=self.main.agents,
            thread=0,
            seq=self.seq,
            session_id=self.id,
            status=outcome.status,
            text=outcome.text,
            error=outcome.error,
            error_code=outcome.code,
            limit=outcome.limit,
            usage=whole.usage,
            cost=whole.cost,
            spend=list(self.meter.spend.values()),
            retry_at=outcome.retry_at,
            approvals=approvals,
            unread=unread,
            output=msgspec.json.decode(outcome.text) if typed else None,
            proposals=tuple(o.proposal for o in made if outcome.status == "completed"),
        )

    @property
    def ready_proposals(self) -> list[events.Proposal]:
        """Those of the runs that have completed."""
        unfinished = self.run_id if self.outcome.status in UNDER_WAY else None
        return [offer.proposal for offer in self.proposals.values() if offer.run_id != unfinished]

    @property
    def approvals(self) -> list[events.Approval]:
        return [self.approval(*waiting) for waiting in self.open_requests()]

    def open_requests(self) -> Iterator[tuple[Thread, OpenCall, entries.ApprovalRequested]]:
        for thread in self.threads.values():
            for slot in thread.calls.values():
                if slot.request and not slot.decision and not slot.result:
                    yield thread, slot, slot.request

    def approval(
        self, thread: Thread, slot: OpenCall, request: entries.ApprovalRequested
    ) -> events.Approval:
        return events.Approval(
            id=f"{self.id}-{request.seq}",
            session_id=self.id,
            tool=slot.call.name,
            arguments=slot.call.arguments,
            agents=thread.agents,
            tier=request.tier,
            reason=request.reason,
            diff=request.diff,
            rules=request.rules,
            question=request.question,
        )

    def _add_message(
        self, entry: entries.MessageAdded, thread: Thread, source: _Source
    ) -> events.Event:
        message = entry.message
        thread.add(message, entry.seq)
        self.meter.worked_until(entry.timestamp)
        if isinstance(message, ToolResult):
            return events.ToolFinished(*source, message)
        if isinstance(message, AssistantMessage):
            if message.model != PROGRAM:
                self.meter.turns += 1
                self.meter.charge(
                    thread.name, message.model, message.usage, message.cost, entry.estimate
                )
            return events.Replied(*source, message)
        if entry.posted is None:
            thread.repairs += entry.repair
            return events.Notice(*source[:3], text_of(message))
        self.delivered.add(entry.posted)
        thread.asked.append(message)
        thread.renew()
        return events.MessageDelivered(*source, entry.posted, text_of(message))

    def _decide(self, entry: entries.ApprovalDecided, slot: OpenCall) -> None:
        self.meter.clock = entry.timestamp  # the wait for a human was not work
        if slot.request and slot.request.question:
            slot.answers += ((slot.request.question, entry),)
            slot.request, slot.suspended = None, slot.suspended and not entry.in_call
        else:
            slot.decision = entry
            self.allowed += entry.rules
            if self.spec.plan and slot.call.name == PLAN_TOOL and not entry.approved:
                self.planning = True  # again, if an earlier plan was accepted

    def _come_to_rest(self, entry: entries.EntryBase) -> None:
        """With a request open, the time before this entry went on waiting for a human."""
        if any(self.open_requests()):
            self.meter.clock = entry.timestamp
        else:
            self.meter.worked_until(entry.timestamp)

    def _offer(self, entry: entries.Proposed, thread: Thread) -> events.Proposal:
        call = thread.calls[entry.call_id].call
        key, facts = f"{self.id}-{entry.seq}", (entry.tier, entry.reason, entry.diff)
        proposal = events.Proposal(key, self.id, call.name, call.arguments, thread.agents, *facts)
        self.proposals[entry.seq] = Offer(proposal, entry, self.run_id, self.spec, thread.member)
        return proposal

    def _move(self, entry: entries.StatusChanged) -> None:
        self.check_move(entry.outcome)
        if entry.outcome.status != "running":
            self._come_to_rest(entry)
        else:
            self.meter.clock, self.unavailable = entry.timestamp, set()
            if self.outcome.code == "budget" and self.budget.cost:
                self.meter.unpriced = None  # the user may have given the price since
            self.budget = self.budget if entry.budget is None else entry.budget
            if self.outcome.status == "stopped" and not self.outcome.retry_at:
                self.main.renew()
        if entry.outcome.status not in (*UNDER_WAY, "completed"):
            self._void_proposals()
        self.outcome = entry.outcome

    def _void_proposals(self) -> None:
        """Those of a run that didn't complete, which may be half of a decision."""
        self.proposals = {seq: o for seq, o in self.proposals.items() if o.run_id != self.run_id}

    def _end_branch(self, summary: str = "") -> None:
        self.main.close_calls()
        self.threads, self.proposals = {0: self.main}, {}
        self.main.link = None  # the agent's own session has gone further
        if self.outcome.status in UNDER_WAY:
            self.outcome = Outcome("cancelled", self.main.last_words)
        if summary:
            self.main.tell(summary, self.seq)

    def _disown(self) -> None:
        """Keep what was imported as a conversation, and forget all that could be acted on."""
        self._end_branch()
        self.run_id, self.allowed, self.planning = "", (), False
        vars(self).pop("spec", None)
        self.main.saved_outputs, self.main.seen_files, self.main.todos = set(), {}, []

    def _tell_of(self, undone: entries.Undone) -> None:
        if not undone.paths:
            return
        for path in undone.paths:
            self.main.seen_files.pop(path, None)
        self.main.tell(undo_note(undone), undone.seq)

    def _start_run(self, entry: entries.RunStarted) -> events.RunStarted:
        if self.outcome.status in UNDER_WAY:
            self._void_proposals()
        self.run_id, self.spec = entry.run_id, entry.spec or self.spec
        spec = self.spec
        self.budget, self.meter = spec.budget, Meter(entry.timestamp)
        self.planning, self.allowed, self.unavailable = spec.plan, (), set()
        self.applying = self.proposals.pop(spec.opening.proposal, None) if spec.opening else None
        self.outcome, self.notes, self.mode = Outcome("running"), {}, spec.policy.mode
        self.threads = {0: self.main}
        self.main.begin_run(spec.team.entry, (spec.agent,))
        self.main.add(entry.prompt, entry.seq)
        self.main.asked = [entry.prompt]
        source = (self.run_id, self.main.agents, 0, entry.seq)
        return events.RunStarted(*source, self.id, spec.model, text_of(entry.prompt))

    def _start_agent(self, entry: entries.AgentStarted, parent: Thread) -> events.AgentStarted:
        name = self.spec.team.members[entry.member].profile.name
        child = self.threads[entry.seq] = Thread(entry.seq, head=entry.id, start=entry)
        child.begin_run(entry.member, (*parent.agents, name))
        child.add(entry.task, entry.seq)
        child.asked = [entry.task]
        slot = parent.calls[entry.call_id]
        slot.children = slot.children or {}
        slot.children[entry.job] = child
        return self._started(child, entry)

    def _started(self, child: Thread, entry: entries.AgentStarted) -> events.AgentStarted:
        source = (self.run_id, child.agents, child.id, entry.seq)
        step = entry.job if isinstance(entry.job, str) else None
        return events.AgentStarted(*source, entry.thread, text_of(entry.task), step)

    def _resumed(self, source: _Source) -> events.RunResumed:
        threads = [thread for thread in self.threads.values() if not thread.outcome]
        started = tuple(self._started(thread, thread.start) for thread in threads if thread.start)
        calls = tuple(slot.call for t in threads for slot in t.calls.values() if not slot.result)
        return events.RunResumed(*source, self.id, self.spec.model, started, calls)
