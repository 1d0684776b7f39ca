"""The pattern to offer for "always allow"."""

import os
import re

from .hazards import destroys, hazard_of
from .line import Step
from .readers import is_reading_program

# What these do is up to their arguments, so no prefix is narrow.
_INTERPRETERS = re.compile(
    r"(?:ba|z|da|k|fi|c|tc)?sh|python[\d.]*|pypy\d*|node|deno|ruby|perl|php|lua|Rscript|pwsh|java"
)
_RUNS_ANYTHING = re.compile(
    r"[gm]?awk|g?sed|find|fd|xargs|env|exec|ssh|watch|parallel|setsid|script|strace|flock|chroot"
    r"|tmux|screen|osascript|busybox|tar|n?vim?|sqlite3|psql|mysql|export|set|cd|nohup|timeout"
    r"|nice|ionice|taskset|unshare|bwrap|gdb|hyperfine|declare|read|\.|source"
)
_ON_ANY_PATH = re.compile(
    r"cp|mv|rm|rmdir|ln|tee|touch|mkdir|chmod|install|patch|unzip|echo|printf"
)
_HAS_SUBCOMMANDS = re.compile(
    r"git|npm|pnpm|yarn|bun|cargo|go|make|just|docker|podman|kubectl|gh|uv|poetry|pdm|pip[\d.]*"
    r"|conda|bundle|dotnet|mvn|gradle|terraform|aws|gcloud|az|brew|apt(?:-get)?|npx|uvx|pipx|bunx"
)
_LAUNCHES = re.compile(r"npx|uvx|bunx|\w+ (?:exec|dlx|x)|(?:uv|poetry|pdm|pipx|conda|pipenv) run")
_TAKES_A_THIRD = re.compile(
    r"(?:npm|pnpm|yarn|bun) run|(?:gh|aws|az|gcloud) .*|\w+ (?:compose|pip)"
)
_NO_PREFIX = re.compile(
    r"git (?:config|submodule|bisect|branch|tag|stash|remote|fetch|pull|clone|grep|[a-z]*tool)"
    r"|(?:docker|podman|kubectl) .*(?:run|exec)|gh api.*"
)
_WORD = re.compile(r"[a-zA-Z][\w:.-]*")
_SPELLABLE = re.compile(r"[\w ./:@%+=,~^-]+")


def pattern_for(step: Step) -> str | None:
    words = list(step.arguments)
    if not words or destroys(step) or step.unusual_environment:
        return None
    length = _prefix(words, step)
    pattern = None if length is None else " ".join(words[:length]) if length else step.text
    if pattern is None or not _SPELLABLE.fullmatch(pattern):
        return None
    return f"{pattern} *" if length else pattern


def _prefix(words: list[str], step: Step) -> int | None:
    """How many words the pattern keeps before its `*`. With 0, it is the exact command."""
    program, second, third = os.path.basename(words[0]), *[*words[1:3], "", ""][:2]
    if _RUNS_ANYTHING.fullmatch(program):
        return 0 if program in (".", "source") and second.endswith("/activate") else None
    for count in (1, 2):
        if _LAUNCHES.fullmatch(" ".join((program, second)[:count])):
            inner = words[count:]
            if not (inner and _WORD.fullmatch(inner[0])) or destroys(Step("", inner)):
                return None
            length = _prefix(inner, Step("", inner))
            return length and count + length
    if _INTERPRETERS.fullmatch(program):
        if second == "-m" and _WORD.fullmatch(third):
            return {"pip": 0, "timeit": None, "pdb": None, "runpy": None}.get(third, 3)
        return 2 if re.fullmatch(r"[\w./][\w./-]*\.\w+", second) else None
    if _HAS_SUBCOMMANDS.fullmatch(program):
        length = 3 if _TAKES_A_THIRD.fullmatch(f"{program} {second}") else 2
        named = len(words) >= length and all(map(_WORD.fullmatch, words[1:length]))
        return length if named and not _NO_PREFIX.fullmatch(" ".join(words[:length])) else 0
    if is_reading_program(program) or _ON_ANY_PATH.fullmatch(program) or hazard_of(step):
        return 0
    is_file = not step.blind and os.path.lexists(os.path.join(step.folder, second))
    return 2 if second.isalpha() and not is_file else 1
