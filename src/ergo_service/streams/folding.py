"""The one source of durable events: a log, entry by entry, through `Session.apply`."""

from msgspec.structs import astuple, replace

from ergo_runtime import events
from ergo_runtime.errors import StoreError
from ergo_runtime.messages import UserMessage
from ergo_runtime.sessions import entries
from ergo_runtime.sessions.session import Session
from ergo_runtime.sessions.store import Log

from . import frames
from .frames import Frame
from .outline import Outline
from .prompts import files_of, words_of


class Fold:
    """It keeps no messages, and goes back to an earlier entry without reading the log again."""

    def __init__(self, header: entries.Header, outline: Outline) -> None:
        self._header, self._outline, self._session = header, outline, Session(Log(header))
        self.seq = 0
        self._replied: dict[int, int] = {}
        self._turned = 0
        self.rests: dict[str, tuple[str, str | None]] = {}
        """Of each run that the log leaves at rest."""

    @property
    def tip(self) -> int:
        """The entry that the conversation ends in."""
        return self._outline.standing_for(self.seq)

    def skip_towards(self, seq: int) -> None:
        """To just before the last run that is known to have begun by then, if that is ahead."""
        if (before := self._outline.last_start(seq) - 1) > self.seq:
            self._session, self.seq = self._session_at(before, before + 1), before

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

    def skim(self, seq: int, entry: entries.EntryBase | None) -> None:
        """In place of `take`, for the outline alone: that needs only starts, moves and names."""
        if entry:
            self.take(entry, seq)
        self.seq = seq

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
        thread.messages, thread.seqs, thread.asked, thread.provider_ids = [], [], [], set()
        match entry, event:
            case entries.MessageAdded(message=UserMessage() as message), _:
                if entry.posted is None and (seq > imported or entry.thread):
                    return None  # Ergo's word to the model, which the worker sends as a notice
                source = session.run_id, thread.agents, thread.id, seq
                return events.MessageDelivered(*source, entry.posted or "", words_of(message))
            case entries.RunStarted(prompt=prompt), events.RunStarted() as started:
                opening = replace(entry, spec=session.spec, prompt=UserMessage([]))
                self._outline.add(seq, opening)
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
        self._outline.add(seq, self._outline.opening_at(to))
        self._session = self._session_at(to, seq)

    def _session_at(self, to: int, seq: int) -> Session:
        """For an entry that ends any run under way, and so needs only how that run began."""
        opening = self._outline.opening_at(to)
        header = self._header if seq > self._header.imported else replace(self._header, imported=0)
        return Session(Log(header, [opening] if opening else []))

    def _note(self, entry: entries.EntryBase, shown: object) -> None:
        seq, outline = entry.seq, self._outline
        if isinstance(entry, entries.Branched) and not entry.summary:
            outline.stands_for[seq] = outline.standing_for(entry.to)
        elif isinstance(entry, entries.Named):
            outline.stands_for[seq] = self.tip
        self.seq, outline.seq = seq, max(seq, outline.seq)
        match shown:
            case events.Replied() | events.AgentFinished():
                self._replied[entry.thread] = seq
            case events.RunStarted() | events.RunResumed() | events.Result() | frames.Branched():
                self._turned, self._replied = seq, {}
                if isinstance(shown, events.Result):
                    self.rests[shown.run_id] = frames.rest_of(shown)
                elif isinstance(shown, events.RunResumed):
                    self.rests.pop(shown.run_id, None)
