"""A glob as a regex whose time doesn't multiply with each wildcard.

pathspec's own can take hours on `*a*a*a*a*a*b`, during which no other run would move.
"""

import re

_STAR = re.escape("[^/]*")
_ONE_CHARACTER = rf"(?!{_STAR})(?:\\.|\[\^?\]?(?:\\.|[^]\\])*+\]|[^/()[\\])"
_EARLIER_STAR = re.compile(rf"\\.|{_STAR}((?:{_ONE_CHARACTER})*+)(?={_STAR})", re.DOTALL)
_FOLDERS, _FIRST_FOLDERS = "(?:/.+)?", "^(?:.+/)?"


def glob_regex(line: str) -> str | None:
    """For a line of a .gitignore. Raises `ValueError` or `re.error` for a broken one."""
    from pathspec import GitIgnoreSpec

    patterns = GitIgnoreSpec.from_lines([line]).patterns
    if not (regex := next((getattr(pattern, "regex", None) for pattern in patterns), None)):
        return None
    text = re.sub(r"\(\?P<\w+>", "(?:", regex.pattern)
    # Where another wildcard follows, the earliest match loses nothing, so it is never taken back.
    text = _EARLIER_STAR.sub(lambda m: m[0] if m[1] is None else f"(?>[^/]*?{m[1]})", text)
    first, *rest = text.split(_FOLDERS)
    if not rest:
        return first
    if first.startswith(_FIRST_FOLDERS):
        first = f"^(?>(?:.+?/)??{first.removeprefix(_FIRST_FOLDERS)}(?=/))"
    middle = (f"(?>(?:/.+?)??{names}(?=/))" for names in rest[:-1])
    return "".join((first, *middle, _FOLDERS, rest[-1]))
