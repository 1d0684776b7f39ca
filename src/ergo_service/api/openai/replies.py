"""A run, in the shapes of Chat Completions."""

from typing import Any, Literal

from msgspec import Struct

from ergo_runtime import events
from ergo_runtime.events import Approval

from ...records import RunInfo, RunStatus, Shown

FinishReason = Literal["stop", "length", "content_filter", "paused"]
_RESTART = "\n\n[The reply broke off here, and starts again.]\n\n"


class RunNote(Shown):
    """The run behind a completion, for the rest of the API."""

    run_id: str
    session_id: str
    status: RunStatus
    approvals: list[Approval]


class Said(Struct):
    role: Literal["assistant"]
    content: str


class Choice(Struct):
    index: int
    message: Said
    finish_reason: FinishReason


class Tokens(Struct):
    """Over the whole tree of agents."""

    prompt_tokens: int
    completion_tokens: int
    total_tokens: int
    prompt_tokens_details: dict[str, int]


class Completion(Struct):
    id: str
    object: Literal["chat.completion"]
    created: int
    model: str
    choices: list[Choice]
    usage: Tokens | None
    ergo: RunNote


def heading(run: RunInfo) -> dict[str, Any]:
    created = int(run.created_at.timestamp())
    return {"id": f"chatcmpl-{run.id}", "created": created, "model": run.agent}


def note_of(run: RunInfo) -> RunNote:
    return RunNote(run.id, run.session_id, run.status, run.approvals)


def finish_reason(run: RunInfo) -> FinishReason | None:
    """None if the run has no answer, not even a part of one."""
    reasons: dict[str, FinishReason] = {
        "completed": "stop",
        "paused": "paused",
        "refused": "content_filter",
    }
    return "length" if run.status == "stopped" and run.limit else reasons.get(run.status)


def pause_notice(run: RunInfo) -> str:
    waiting = ", ".join(f"{approval.tool} ({approval.id})" for approval in run.approvals)
    return f"[Run {run.id} is paused. It waits for a human to decide on: {waiting}.]"


def tokens_of(run: RunInfo) -> Tokens | None:
    if (used := run.usage) is None:
        return None
    cached = {"cached_tokens": used.cache_read}
    return Tokens(used.total - used.output, used.output, used.total, cached)


class Narration:
    """All that the entry agent says, as one text that can only grow."""

    def __init__(self) -> None:
        self._sent = self._last = ""
        """Of the reply under way; and the whole reply before it."""
        self._matched = 0
        """How much of what was sent the current attempt has repeated."""

    def hear(self, event: events.Event) -> str:
        match event:
            case events.TextDelta(thread=0):
                return self._extend(event.text)
            case events.AttemptFailed(thread=0) | events.RunResumed():
                self._matched = 0
            case events.Replied(thread=0):
                return self._whole(event.message.text)
        return ""

    def conclude(self, text: str) -> str:
        """What is still to be sent, if this is the last word."""
        return "" if text.strip() == self._last.strip() else self._whole(text)

    def _whole(self, text: str) -> str:
        self._matched = 0
        more = self._extend(text)
        if self._matched < len(self._sent):  # it is shorter than what an attempt has sent
            more = _RESTART + text
        self._sent, self._matched, self._last = "", 0, text or self._last
        return more

    def _extend(self, text: str) -> str:
        at, sent = self._matched, self._sent
        self._matched += len(text)
        repeated = sent[at : self._matched]
        if not text.startswith(repeated):
            self._sent = sent[:at] + text
            return _RESTART + self._sent
        more, gap = text[len(repeated) :], "\n\n" if self._last and not sent else ""
        self._sent += more
        return more and gap + more
