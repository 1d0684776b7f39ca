"""Whether the pattern of a rule speaks of a line, or of one command in it."""

import os
import re

from ..rules import command_regex, holds_the_command, plain_command
from .git import subcommand_of
from .line import Line, Step
from .readers import reading_of
from .words import UNKNOWN

_ABOUT_THE_LINE = re.compile(r"^\*|[;&|<>(){}`$\n]")
_MESSAGE = re.compile(r"-[a-z]*m|--(?:message|title|body|grep)")


def is_the_line(pattern: str, line: Line) -> bool:
    return "*" not in pattern and pattern == line.text.strip()


def allows(pattern: str, step: Step) -> bool:
    """Wrappers and harmless variables need no mention. Other variables have to be spelt out."""
    regex = command_regex(pattern)
    if step.text and not step.unusual_environment and regex.fullmatch(step.text):
        return True
    start = f"{step.lead} {step.text.partition(' ')[0]}".strip()
    spelt = bool(step.lead) and plain_command(pattern).startswith(start)
    return spelt and regex.fullmatch(f"{step.lead} {step.text}".strip()) is not None


def may_become(pattern: str, step: Step) -> bool:
    """Whether an argument that isn't known yet could make the command one that is denied."""
    known, unknown, _ = " ".join(step.arguments).partition(UNKNOWN)
    start = plain_command(pattern).partition("*")[0].rstrip(" :")
    return bool(unknown) and (start.startswith(known) or known.startswith(start))


def denies(pattern: str, line: Line) -> bool:
    """Any word may start the command, as in `ssh host rm x`, unless it is known to be only text.

    After a `^`, only the program of a command may.
    """
    if (line.doubt or _ABOUT_THE_LINE.search(pattern)) and holds_the_command(pattern, line.text):
        return True
    regex = command_regex(pattern, denying=True)
    readers, others = list[Step](), list[Step]()
    for step in (*line.steps, *line.wrappers):
        if any(map(regex.fullmatch, _spellings(step))):
            return True
    if pattern.startswith("^"):
        return False
    for step in line.steps:
        (readers if reading_of(step) else others).append(step)
    texts = [step.lead for step in line.steps if step.lead]
    texts += [" ".join(_without_messages(step)) for step in others]
    if any(_may_run_text(step, line) for step in others):
        texts += [*line.data, *(" ".join(step.arguments) for step in readers)]
    return any(holds_the_command(pattern, text.replace(UNKNOWN, "")) for text in texts)


def _spellings(step: Step) -> list[str]:
    name, words = os.path.basename(step.program), step.arguments[1:]
    expanded = " ".join((name, *words))
    spellings = [step.text, f"{step.lead} {step.text}", expanded]
    if name == "git":
        _, subcommand, words = subcommand_of(step)
        spellings.append(" ".join(("git", subcommand, *words)))
    # A variable may well be empty.
    return [" ".join(text.replace(UNKNOWN, "").split()) for text in spellings]


def _without_messages(step: Step) -> list[str]:
    words = list(step.arguments)
    known = words[:2] in (["gh", "pr"], ["gh", "issue"])
    if step.program == "git":
        known = subcommand_of(step)[1] in ("commit", "tag", "merge", "stash", "log")
    if not known:
        return [*words, "\n", step.text]
    return [
        word
        for before, word in zip(["", *words], words, strict=False)
        if not (_MESSAGE.fullmatch(before) or _MESSAGE.fullmatch(word.partition("=")[0]))
    ]


def _may_run_text(step: Step, line: Line) -> bool:
    """As `sh` does in `echo rm x | sh` and in `echo rm x > f; sh f`."""
    if step.program in ("tee", "mkdir", "touch", "chmod"):
        return False
    words = " ".join(_without_messages(step))
    if words.startswith(("git commit", "git add", "gh pr", "gh issue")):
        return False
    return step.fed or UNKNOWN in words or "/dev/fd/" in words or _writes_text(line)


def _writes_text(line: Line) -> bool:
    return bool(line.writes) or any(step.program == "tee" for step in line.steps)
