"""Making room: what stays, what is shortened and what is summarised."""

from dataclasses import dataclass

from ..engine.agent import Agent
from ..errors import ProviderError, Throttled
from ..events import AttemptFailed
from ..messages import AssistantMessage, Image, Text, ToolResult, UserMessage
from ..providers.model import Window
from ..sessions.entries import Compacted, ContextEdited, Spent
from ..tokens import fixed_tokens, message_tokens, shortened
from .past import read_past
from .summary import summarise, summary_tokens
from .window import USABLE, window_of

# Shares of the room, which is the window less the system prompt and the tools.
_RECENT, _LAST_TURN, _WORTHWHILE = 0.2, 0.45, 0.15
_MOST_RECENT = 20_000
_SHORTEST_RESULT, _SHORTEST_SUMMARY = 60, 100
_ESTIMATE_ERROR = 1.3
_LARGER = "choose a model with a larger window. If the window is wrong, give --context-window."


@dataclass(slots=True)
class Layout:
    """A conversation's sizes, scaled so that they add up to the server's count."""

    agent: Agent
    window: int
    density: float
    fixed: float
    sizes: list[float]

    @classmethod
    def of(cls, agent: Agent, window: int, tokens: int) -> "Layout":
        fixed, sizes = fixed_tokens(agent.request), list(map(message_tokens, agent.thread.messages))
        density = tokens / (fixed + sum(sizes))
        return cls(agent, window, density, fixed * density, [size * density for size in sizes])

    @property
    def room(self) -> float:
        return max(self.window - self.fixed, 0)

    def recent(self, end: int, tokens: float) -> int:
        """The start of the whole turns before `end` that fit in so many tokens."""
        start, tokens = end, min(tokens, _MOST_RECENT)
        for index in range(end - 1, 0, -1):
            if (tokens := tokens - self.sizes[index]) < 0:
                break
            if not isinstance(self.agent.thread.messages[index], ToolResult):
                start = index
        return start

    async def replace_before(self, cut: int, instructions: str = "") -> Compacted:
        """The entry that would put a summary in the place of the messages before `cut`."""
        agent, thread = self.agent, self.agent.thread
        past = await read_past(agent)
        said = [(past.speaker(thread.seqs[n]), thread.messages[n]) for n in range(cut)]
        length = summary_tokens(self.room)
        notes = await summarise(agent, said, self.window, length, self.density, instructions)
        text = past.handover(notes, set(thread.seqs[cut:]), int(self.room))
        first_kept = thread.seqs[cut] if cut < len(thread.seqs) else None
        return Compacted(text, first_kept, round(self.fixed + sum(self.sizes)))


async def before_overflow(agent: Agent, window: Window) -> None:
    """The request may still fit, so a summary that fails is no reason to end the run."""
    tokens = agent.gauge.tokens()
    if _hopeless(agent, window):
        if window.sure:
            raise await _no_room(agent, window, None)
        return
    layout = Layout.of(agent, window.tokens, tokens)
    if sum(layout.sizes) <= layout.room * USABLE:
        return
    try:
        await _make_room(layout, layout.room * _WORTHWHILE)
    except Throttled:
        raise
    except ProviderError as error:
        agent.tell(f"The conversation was not compacted. {error.cause}")
    if (tokens := agent.gauge.tokens()) > window.tokens * USABLE:  # or each turn would try again
        agent.gauge.put_off_until = min(tokens + int(layout.room * _WORTHWHILE), window.tokens)


async def after_overflow(
    agent: Agent, tokens: int, refusal: ProviderError, *, may_retry: bool
) -> None:
    """Raises unless the request is now smaller."""
    window = window_of(agent)
    assert window
    if may_retry and not (window.sure and _hopeless(agent, window)):
        try:
            if await _make_room(Layout.of(agent, window.tokens, tokens), 0):
                return
        except Throttled:
            raise
        except ProviderError as error:
            cause = f"The conversation doesn't fit the model, and was not compacted. {error.cause}"
            fix = f"Nothing is lost: try again, or {_LARGER}"
            raise ProviderError(cause, fix, code=refusal.code) from None
    raise await _no_room(agent, window, refusal)


async def after_cut(agent: Agent, reply: AssistantMessage, attempt: int) -> bool:
    """Whether there is now more room for the answer. If so, the cut one is only paid for."""
    window, usage, journal = window_of(agent), reply.usage, agent.tree.journal
    assert window and usage
    layout = Layout.of(agent, window.tokens, usage.total - usage.output)
    freed = True  # for the books, if the run stops in mid-summary
    try:
        freed = await _make_room(layout, layout.room * _WORTHWHILE)
    except ProviderError:
        freed = False
    finally:
        if freed:
            await journal.record(agent.thread, Spent(reply.model, usage, reply.cost))
            cause = "The answer ran into the end of the context window."
            journal.emit(AttemptFailed(*agent.origin, attempt, cause, 0))
    return freed


async def _make_room(layout: Layout, least_gain: float) -> bool:
    """Nothing is recorded until the summary is there. Gives whether anything changed."""
    agent, sizes, room = layout.agent, layout.sizes, layout.room
    messages = agent.thread.messages
    last = max(n for n, message in enumerate(messages) if not isinstance(message, ToolResult))
    edits: list[ContextEdited] = []
    kept = sum(sizes[last:])
    if isinstance(messages[last], AssistantMessage) and kept > room * _LAST_TURN:
        spare = room * _LAST_TURN - sizes[last]
        if spare >= _SHORTEST_RESULT * len(sizes[last + 1 :]):
            edits, kept = _shorter_results(layout, last + 1, spare), room * _LAST_TURN
        else:  # the calls themselves are too large to stay
            last, kept = len(messages), 0
    cut = layout.recent(last, room * _RECENT - kept)
    asked = {id(message) for message in agent.thread.asked}
    gain = sum(sizes[n] for n in range(cut) if id(messages[n]) not in asked)
    entries: list[ContextEdited | Compacted] = [*edits]
    shortening_will_do = edits and sum(sizes[:last]) + kept < room * USABLE
    if gain > max(least_gain, _SHORTEST_SUMMARY) and not shortening_will_do:
        agent.tell("The context window is nearly full: summarising the earlier conversation.")
        entry = await layout.replace_before(cut)
        if message_tokens(UserMessage([Text(entry.summary)])) < sum(sizes[:cut]):
            entries.append(entry)
    if edits:
        agent.tell("A tool's result was shortened to fit the context window.")
    await rewrite(agent, *entries)
    return bool(entries)


def _shorter_results(layout: Layout, start: int, spare: float) -> list[ContextEdited]:
    """The small ones stay whole, and the others share what is left."""
    thread, sizes, edits = layout.agent.thread, layout.sizes, []
    order = sorted(range(start, len(sizes)), key=sizes.__getitem__)
    for done, index in enumerate(order):
        share = spare / (len(order) - done)
        spare -= min(share, sizes[index])
        if sizes[index] > share and thread.seqs[index]:
            parts = thread.messages[index].content
            text = "\n".join(p.text if isinstance(p, Text) else "(image left out)" for p in parts)
            why = "to fit the context window; ask for a smaller part if you need them"
            content: list[Text | Image] = [Text(shortened(text, share / layout.density, why))]
            edits.append(ContextEdited(thread.seqs[index], content))
    return edits


async def rewrite(agent: Agent, *entries: ContextEdited | Compacted) -> None:
    for entry in entries:
        await agent.tree.journal.record(agent.thread, entry)
        agent.request.cache.clear()
        agent.gauge.restart(agent.thread.stale)


def _prompt_tokens(agent: Agent) -> int:
    """Of a message that the model has yet to see, and that no summary could stand in for."""
    last = agent.thread.messages[-1]
    return message_tokens(last) if any(last is asked for asked in agent.thread.asked) else 0


def _hopeless(agent: Agent, window: Window) -> bool:
    return fixed_tokens(agent.request) + _prompt_tokens(agent) > window.tokens * _ESTIMATE_ERROR


async def _no_room(agent: Agent, window: Window, refusal: ProviderError | None) -> ProviderError:
    """The error that names the cause. A prompt that is to blame leaves the conversation."""
    thread, fixed, prompt = agent.thread, fixed_tokens(agent.request), _prompt_tokens(agent)
    rest = sum(map(message_tokens, thread.messages)) - prompt
    the_window = "the model's context window" + (f" of {window.tokens:,}" if window.sure else "")
    if prompt > max(rest, fixed / 4) and not (window.sure and fixed > window.tokens):
        note = Text("(A message that was too long for the context window is left out here.)")
        await rewrite(agent, ContextEdited(thread.seqs[-1], [note]))
        cause = f"The prompt, of about {prompt:,} tokens, doesn't fit {the_window}."
        fix = f"The session goes on without it. Send less, put it in a file to read, or {_LARGER}"
    elif fixed > rest:
        cause = (
            f"The system prompt and the tools of {thread.name}, about {fixed:,} tokens, "
            f"leave no room in {the_window}."
        )
        fix = f"Shorten its instructions, give it fewer tools, or {_LARGER}"
    else:
        cause = f"Compaction could not bring the conversation within {the_window}."
        fix = f"Start a new session, or {_LARGER}"
    if refusal:
        return ProviderError(f"{cause} {refusal.cause}", fix, code=refusal.code)
    return ProviderError(cause, fix, code="context-overflow")
