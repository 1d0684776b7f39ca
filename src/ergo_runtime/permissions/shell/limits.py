"""How much is analysed. Past a limit, a line counts as not understood."""

MAX_CHARACTERS = 256_000
MAX_NESTING = 16
MAX_COMMANDS = 10_000
MAX_FOLDERS = 8
MAX_BRACE_WORDS = 1000
MAX_FILES = 50_000
MAX_EXPANDED_WORD = 1024
PARSE_SECONDS = 1
GIT_SECONDS = 2


class Unclear(Exception):
    """Its text completes "the line can't be analysed: …"."""


class Budget:
    """Counts things of one kind over a whole line."""

    def __init__(self, limit: int, things: str) -> None:
        self._left, self._excess = limit, f"it involves more than {limit:,} {things}"

    def spend(self, amount: int = 1) -> None:
        self._left -= amount
        if self._left < 0:
            raise Unclear(self._excess)
