"""The one source of durable events: a log, entry by entry, through `Session.apply`."""

from bisect import bisect

from msgspec.structs import astuple, replace

from ergo_runtime import events
from ergo_runtime.errors import StoreError
from ergo_runtime.messages import UserMessage
from ergo_runtime.sessions import entries
from ergo_runtime.sessions.session import Session
from ergo_runtime.sessions.store import Log

from . import frames
from .frames import Frame
from .prompts import files_of, words_of


class Fold:
    """It keeps no messages, and goes back to an earlier entry without reading the log again."""

    def __init__(self, header: entries.Header) -> None:
        self._header, self._session = header, Session(Log(header))
        self.seq = 0
        self.tip = 0
        """The entry that the conversation ends in. A move or a name stands for an earlier one."""
        self._stands_for: dict[int, int] = {}
        self._openings: list[tuple[int, entries.RunStarted | None]] = [(0, None)]
        """From which entry on each run was the latest."""
        self._replied: dict[int, int] = {}
        self._turned = 0
        self.rests: dict[str, tuple[str, str | None]] = {}
        """Of each run that the log leaves at rest."""

    def take(self, entry: entries.EntryBase, after: int = 0) -> Frame | None:
        """The next entry's frame, if it has one and its `seq` is above `after`."""
        was_running = self._session.outcome.status == "running"
        try:
            shown = self._apply(entry)
        except (LookupError, AttributeError, TypeError, ValueError):
            cause = (
                f"Entry {entry.seq} of session {self._header.id} refers to one that isn't there."
            )
            raise StoreError(cause, "The log is damaged; start a new session.") from None
        self._note(entry, shown)
        if shown is None or entry.seq <= after:
            return None
        between_runs = isinstance(shown, events.Compacted) and not was_running
        run_id = "" if between_runs else getattr(shown, "run_id", "")
        return frames.durable(shown, entry.seq, entry.timestamp, run_id)

    def has_overtaken(self, event: events.Event, after: int) -> bool:
        """Whether the log has replaced a transient event that came just after that entry."""
        if isinstance(event, events.Notice):
            return False
        if isinstance(event, events.ToolProgress):
            thread = self._session.threads.get(event.thread)
            slot = thread and thread.calls.get(event.call_id)
            return after < self._turned or not slot or slot.result is not None
        return after < max(self._turned, self._replied.get(event.thread, 0))

    def _apply(self, entry: entries.EntryBase) -> events.Event | frames.Own | None:
        seq, imported = entry.seq, self._header.imported
        if isinstance(entry, entries.Branched):
            if not 0 <= entry.to < seq:
                raise LookupError(entry.to)
            self._go_back(entry.to, seq)
        elif imported and seq == imported + 1:
            self._go_back(imported, seq)
        session = self._session
        event = session.apply(entry)
        thread = session.threads[entry.thread]
        thread.messages, thread.seqs, thread.asked = [], [], []
        match entry, event:
            case entries.MessageAdded(message=UserMessage() as message), _:
                if entry.posted is None and (seq > imported or entry.thread):
                    return None  # Ergo's word to the model, which the worker sends as a notice
                source = session.run_id, thread.agents, thread.id, seq
                return events.MessageDelivered(*source, entry.posted or "", words_of(message))
            case entries.RunStarted(prompt=prompt), events.RunStarted() as started:
                opening = replace(entry, spec=session.spec, prompt=UserMessage([]))
                self._openings.append((seq, opening))
                shown = frames.Prompted(*astuple(started), files_of(prompt), self.tip)  # type: ignore[call-arg]
                return replace(shown, prompt=words_of(prompt))
            case entries.StatusChanged(outcome=outcome), None:
                return session.result(outcome)
            case entries.Branched(to=to), _:
                return frames.Branched(seq, to)
            case entries.Undone(paths=paths), _:
                return frames.Undone(seq, paths)
            case entries.ModeChanged(), _:
                return frames.ModeChanged(session.run_id, seq, session.mode)
        return event

    def _go_back(self, to: int, seq: int) -> None:
        """No run outlives a branch, so all that later events need of it is how it began."""
        _, opening = self._openings[bisect(self._openings, to, key=lambda pair: pair[0]) - 1]
        self._openings.append((seq, opening))
        header = self._header if seq > self._header.imported else replace(self._header, imported=0)
        self._session = Session(Log(header, [opening] if opening else []))

    def _note(self, entry: entries.EntryBase, shown: object) -> None:
        seq = self.seq = entry.seq
        if isinstance(entry, entries.Branched) and not entry.summary:
            self.tip = self._stands_for[seq] = self.standing_for(entry.to)
        elif isinstance(entry, entries.Named):
            self._stands_for[seq] = self.tip
        else:
            self.tip = seq
        match shown:
            case events.Replied() | events.AgentFinished():
                self._replied[entry.thread] = seq
            case events.RunStarted() | events.RunResumed() | events.Result() | frames.Branched():
                self._turned, self._replied = seq, {}
                if isinstance(shown, events.Result):
                    self.rests[shown.run_id] = frames.rest_of(shown)
                elif isinstance(shown, events.RunResumed):
                    self.rests.pop(shown.run_id, None)

    def standing_for(self, seq: int) -> int:
        return self._stands_for.get(seq, seq)
