"""The line below the editor."""

from prompt_toolkit.formatted_text import StyleAndTextTuples

from ergo_agent.conversation import Bill
from ergo_agent.views.wording import money, one_line

from .conversation import Conversation

_NEARLY_FULL = 0.8


def status_line(talk: Conversation, hint: str, columns: int) -> StyleAndTextTuples:
    """In a narrow terminal the hint goes first, and then the names get shorter."""
    mode, share = talk.running_mode or talk.policy.mode, talk.tokens / (talk.window or 1)
    use = f"{share:.0%} of {_count(talk.window)}" if talk.window else _count(talk.tokens)
    facts = [
        (f"{mode}, plan first" if talk.planning else mode, talk.planning or mode != "default"),
        (f"context {use}", bool(talk.window) and share > _NEARLY_FULL),
        (_cost(talk.bill), False),
    ]
    room = columns - 3 - sum(len(text) + 3 for text, _ in facts)
    model, agent = talk.running_model or talk.next_model or "no model", talk.agent
    if len(model + agent) + 3 > room:
        model = model.rpartition("/")[2]
    model = one_line(model, max(8, room * 2 // 3, room - len(agent) - 3))
    agent = one_line(agent, max(6, room - len(model) - 3))
    parts = [(model, not talk.next_model), (agent, False), *facts]
    if len(model + agent + hint) + 6 <= room:
        parts.append((hint, False))
    line: StyleAndTextTuples = []
    for text, alert in parts:
        line += [("class:quiet", " · " if line else "  ")]
        line += [("class:alert" if alert else "class:quiet", text)]
    return line


def _cost(bill: Bill) -> str:
    if not bill.known:
        return money(None) if bill.unpriced else "$0"
    return f"over ${bill.known:,.4f}" if bill.unpriced else money(bill.known)


def _count(tokens: int) -> str:
    if tokens >= 1_000_000:
        return f"{tokens / 1_000_000:.2g}M"
    return f"{tokens / 1000:.0f}k" if tokens >= 1000 else str(tokens)
