"""What to leave out of a request that was refused."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from .failures import BadRequest
from .history import ALL_FILES, NEW_FILES, REPLAY, SEALS

OUTPUT_SCHEMA = "native output schema"
RARE_LEVELS, THINKING = "thinking levels below low and above high", "thinking level"

_OF_THE_LEVEL = r"effort|thinking.(type|level)|reasoning is mandatory|(think|reasoning) value"
_COMPLAINTS = {
    # Claude on a budget may refuse to go on with a tool loop that began without its thinking.
    THINKING: rf"{_OF_THE_LEVEL}|support thinking|expected .thinking",
    REPLAY: r"^(?=.*(messages|assistant))(?=.*(reasoning|extra_content))"
    r"(?=.*(unsupported|not permitted|not allowed|unknown|unrecogni[sz]ed))",
    SEALS: r"signature|encrypted.content|decrypt|thinking.{0,40}block|reasoning.(content|details)"
    r"|reasoning.{0,20}item|item.{0,80}reasoning|item with id",
    NEW_FILES: r"image|audio|\bpdf|document\b|file.data|media.?type|mime.?type|multi.?modal|vision",
    OUTPUT_SCHEMA: r"response.?format|json.?schema|output.?(config|format)|text\.format"
    r"|response.?(schema|mime)|structured.output",
}


def remedies(error: BadRequest, extras: Sequence[str]) -> Iterator[str]:
    """All that a refusal could be about, the smallest loss first."""
    words = error.words
    if error.code:  # too large. The output cap counts against the window, and files fill a body.
        yield from (path for path in extras if re.search("max.*tokens", path, re.I))
        yield from (NEW_FILES, ALL_FILES) if error.code == "request-too-large" else ()
        return
    if re.search(_OF_THE_LEVEL, words, re.I):
        yield RARE_LEVELS
    for path in extras:
        if re.search(rf"\b{path.rpartition('.')[2].replace('_', '.?')}\b", words, re.I):
            yield path
    for remedy, complaint in _COMPLAINTS.items():
        if re.search(complaint, words, re.I):
            yield from (NEW_FILES, ALL_FILES) if remedy == NEW_FILES else (remedy,)


def remove(body: dict[str, Any], path: str) -> None:
    """Take a dotted path out, and any object that this leaves empty."""
    name, _, rest = path.partition(".")
    if rest and name in body:
        remove(body[name], rest)
    if not (rest and body.get(name)):
        body.pop(name, None)
