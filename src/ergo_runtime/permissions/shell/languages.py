"""The parts of sed, awk and jq that only turn input into output."""

import re
from collections.abc import Sequence

from .options import parse
from .reading import Reading
from .words import Match


def _regex(end: str) -> str:
    """Seds disagree on a delimiter or a backslash between brackets, so neither may be there."""
    brackets = rf"\[\^?+\]?+(?:\[:\w+:\]|[^][\\\n{end}])*+\]"
    return rf"(?:[^[\\\n{end}]|\\[^\n]|{brackets})*+"


_ADDRESS = rf"(?:\d++(?:~\d+)?|\$|/{_regex('/')}/I?)"
_SUBSTITUTE = "|".join(
    rf"s[{end}]{_regex(end)}[{end}](?:[^\\\n{end}]|\\[^\n])*+[{end}][gpIi\d]*+" for end in "/|#"
)
_SED = re.compile(
    rf"(?:[ ;\n}}]|(?:{_ADDRESS}(?:, *(?:{_ADDRESS}|\+\d+))?)? *+!? *+"
    rf"(?:\{{|(?:[pdq=nNPDl]|{_SUBSTITUTE}) *+(?=[;\n}}]|\Z)))*+"
)
# Every way in which awk opens a file, runs a program or sees the environment, but for `print >`.
_AWK_REACHES_OUT = re.compile(r"system|getline|extension|ARG[VC]|ENVIRON|SYMTAB|PROCINFO|@|\\\n")
_JQ_REACHES_OUT = re.compile(r"(?<![.\w])(?:env|import|include|modulemeta)\b|ENV")


def sed(words: Sequence[str]) -> Reading | None:
    found = parse("-nErsuz -e= --quiet --regexp-extended", words, in_front=True)
    if not found or any(word.startswith("-") for word in found.operands):
        return None
    scripts = found.values("-e") or found.operands[:1]
    if any(isinstance(script, Match) or not _SED.fullmatch(script) for script in scripts):
        return None
    return Reading(found.operands[0 if found.has("-e") else 1 :])


def awk(words: Sequence[str]) -> Reading | None:
    found = parse("-Fv=", words, in_front=True)
    if not (found and found.operands):
        return None
    program, *files = found.operands
    if isinstance(program, Match) or _AWK_REACHES_OUT.search(" ".join(words)):
        return None
    redirects = re.search(r"[>|]", program.partition("print")[2])
    return None if redirects or any(file.startswith("-") for file in files) else Reading(files)


def jq(words: Sequence[str]) -> Reading | None:
    found = parse("-acCejMnrRsS --raw-output --compact-output --sort-keys --slurp --tab", words)
    if not found:
        return None
    program, *files = found.operands or ["."]
    return None if isinstance(program, Match) or _JQ_REACHES_OUT.search(program) else Reading(files)
