"""The branches of a session's log."""

from ergo_runtime.messages import Record, Text, UserMessage
from ergo_runtime.sessions import entries


class Branch(Record, omit_defaults=False):
    head: int
    """Its last entry."""
    after: int
    """The last entry that it shares with an earlier branch; 0 for none."""
    depth: int
    current: bool
    prompt: str
    """The first that is its own."""


def branches(log: list[entries.EntryBase]) -> list[Branch]:
    """Each comes after the one that it leaves. A move or a name alone makes no branch."""
    stands_for, parents = [0], {}
    for entry in log:
        jump = entry if isinstance(entry, entries.Branched) else None
        parent = stands_for[jump.to if jump else -1]
        if isinstance(entry, entries.Named) or (jump and not jump.summary):
            stands_for.append(parent)
        else:
            stands_for.append(entry.seq)
            parents[entry.seq] = parent
    current, owners = stands_for[-1], {0: 0}
    offshoots: dict[int, list[Branch]] = {}
    for head in sorted(parents.keys() - parents.values()):
        seq, prompt = head, ""
        while seq not in owners:
            owners[seq], prompt = head, prompt_of(log[seq - 1]) or prompt
            seq = parents[seq]
        offshoots.setdefault(owners[seq], []).append(Branch(head, seq, 0, head == current, prompt))
    if owners[current] != current or not current:  # it has gone back, and not yet on
        offshoots.setdefault(owners[current], []).append(Branch(current, current, 0, True, ""))
    ordered, due = [], offshoots.pop(0, [])[::-1]
    while due:
        ordered.append(branch := due.pop())
        for offshoot in reversed(offshoots.pop(branch.head, [])):
            offshoot.depth = branch.depth + 1
            due.append(offshoot)
    return ordered


def prompt_of(entry: entries.EntryBase) -> str:
    """What was typed. Attachments are further parts of the message."""
    match entry:
        case (
            entries.RunStarted(prompt=prompt)
            | entries.MessageAdded(thread=0, message=UserMessage() as prompt)
        ):
            return next((part.text for part in prompt.content if isinstance(part, Text)), "")
    return ""
