"""What folding needs of a session's earlier runs, so that it can begin at any run's start."""

from bisect import bisect
from operator import itemgetter

from ergo_runtime.sessions.entries import RunStarted

_SEQ = itemgetter(0)


class Outline:
    """Any number of folds share one. Whichever gets furthest adds to it."""

    def __init__(self) -> None:
        self.seq = 0
        self.stands_for: dict[int, int] = {}
        """A move or a name stands for an earlier entry."""
        self._openings: list[tuple[int, RunStarted | None]] = [(0, None)]
        """From which entry on each run was the latest."""
        self._starts = [0]

    def add(self, seq: int, opening: RunStarted | None) -> None:
        if seq > self.seq:
            self._openings.append((seq, opening))
            if opening and opening.seq == seq:
                self._starts.append(seq)

    def opening_at(self, seq: int) -> RunStarted | None:
        return self._openings[bisect(self._openings, seq, key=_SEQ) - 1][1]

    def last_start(self, up_to: int) -> int:
        return self._starts[bisect(self._starts, up_to) - 1]

    def standing_for(self, seq: int) -> int:
        return self.stands_for.get(seq, seq)
