"""A line as words and operators.

tree-sitter finds where each token ends. Its grouping differs from bash's, and it skips some text,
so only its tokens are kept, and each byte of the line has to be accounted for.
"""

import re
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache

from tree_sitter import Language, Node, Parser

from .limits import MAX_CHARACTERS, MAX_NESTING, PARSE_SECONDS, Unclear
from .words import PIPE, RESERVED, UNKNOWN, quoted, variable

_OPERATOR = re.compile(r"[;&|()]|&&|\|[|&]|<(?:<[<-]?|&-?)?|>(?:[>|]|&-?)?|&>>?")
_STRUCTURE = re.compile(
    r"program|list|pipeline|subshell|command|command_name|concatenation|do_group|el(se|if)_clause"
    r"|(redirected|compound|if|for|while)_statement|(negated|test|declaration|unset)_command"
    r"|variable_assignments?|(file|herestring)_redirect|(unary|binary|brace)_expression"
)
_GAP = re.compile(r"(?:[ \t\n]|\\\n)*")
_BARE = re.compile(r"""(?:[^ \t\n;&|<>()`$'"\\]|\\[^\n])+""")
_ESCAPE = re.compile(r"\\(.)", re.DOTALL)
# Only forms that neither assign nor evaluate: a subscript or an offset can run a command.
_VARIABLE = (
    r"\$(?P<name>[A-Za-z_]\w*|[\d?#$!@*])|\$\{(?P<braced>[A-Za-z_]\w*)\}"
    r"|\$\{#?(?P<changed>[A-Za-z_]\w*)(?:(?::?[-+]|##?|%%?|/)[\w./*:-]*)?\}"
)
_EXPANSION = re.compile(rf"{_VARIABLE}|\$\(\([\d +*/%-]+\)\)", re.ASCII)
_IN_QUOTES = re.compile(
    rf"(?P<text>[^\\$`\"]+|\\[^\\$`\"\n]|\$(?![\w{{(\[?#$!@*\\-]))|\\(?P<escaped>.)"
    rf"|(?P<mark>\")|{_EXPANSION.pattern}",
    re.ASCII | re.DOTALL,
)
_DELIMITER = re.compile(r"""(['"]?)([\w.-]+)\1|\\([\w.-]+)""")
_ANSI_ESCAPES = {"n": "\n", "t": "\t", "r": "\r", "\\": "\\"}


@dataclass(slots=True)
class Token:
    text: str
    """An operator, or a word in the notation of `words.py`."""
    is_operator: bool = False
    joined: bool = False
    """Whether it touches the token before it."""
    inner: list[list["Token"]] = field(default_factory=list)
    """The lines that its substitutions run."""


@cache
def _language() -> Language:
    import tree_sitter_bash

    return Language(tree_sitter_bash.language())


def tokens_of(line: str) -> list[Token]:
    if len(line) > MAX_CHARACTERS:
        raise Unclear(f"it is longer than {MAX_CHARACTERS:,} characters")
    if RESERVED.search(line):
        raise Unclear("it holds a control character")
    if line.endswith("\\"):
        raise Unclear("it ends with a backslash")
    source = line.encode() + b"\n"
    deadline = time.monotonic() + PARSE_SECONDS

    def read(at: int, _: object) -> bytes:
        """Recovering from many errors takes quadratic time, so the text may end early."""
        return source[at : at + 256] if time.monotonic() < deadline else b""

    root = Parser(_language()).parse(read if len(source) > 4096 else source).root_node
    if len(source) > 4096 and time.monotonic() >= deadline:
        raise Unclear(f"parsing it takes more than {PARSE_SECONDS} s")
    if root.has_error:
        raise Unclear("its syntax is wrong or unusual")
    return _Scanner(source, 0, 0).scan([root], len(source))


class _Scanner:
    """Reads one line, or the inside of one substitution."""

    def __init__(self, source: bytes, start: int, depth: int) -> None:
        if depth > MAX_NESTING:
            raise Unclear(f"it nests deeper than {MAX_NESTING}")
        self._source, self._at, self._depth = source, start, depth
        self._tokens: list[Token] = []
        self._document: tuple[Token, str, bool, bool] | None = None
        """A here-document whose text starts after the next line feed."""

    def scan(self, nodes: list[Node], end: int) -> list[Token]:
        self._end = end
        self._substitutions: dict[int, Node] = {}
        for node in self._leaves(nodes):
            joined = self._skip_to(node.start_byte)
            if node.start_byte < self._at:
                raise Unclear("its syntax is unusual")
            self._at = node.end_byte
            self._take(node, joined)
        self._skip_to(end)
        if self._document or self._at != end:
            raise Unclear("a here-document has no end")
        return self._tokens

    def _leaves(self, nodes: list[Node]) -> Iterator[Node]:
        waiting = nodes[::-1]
        while waiting:
            node = waiting.pop()
            if node.type == "heredoc_redirect":
                parts = node.children
                for body in (part for part in parts if part.type == "heredoc_body"):
                    self._substitutions |= _substitutions_in(body)
                waiting += [p for p in parts[::-1] if p.type not in ("heredoc_body", "heredoc_end")]
            elif node.is_named and _STRUCTURE.fullmatch(node.type):
                waiting += node.children[::-1]
            elif node.end_byte > node.start_byte:
                yield node

    def _text(self, start: int, end: int) -> str:
        return self._source[start:end].decode()

    def _skip_to(self, start: int) -> bool:
        """Whether no blank stands between the last token and this place."""
        if start == self._at:
            return True
        if self._document and (feed := self._source.find(b"\n", self._at, start)) >= 0:
            if self._text(self._at, feed).strip(" \t"):
                raise Unclear("its syntax is unusual")
            self._read_document(feed + 1, *self._document)
        gap = self._text(self._at, start)
        if re.fullmatch(" +- +", gap):  # tree-sitter drops it in `python - <<END`
            self._tokens.append(Token("-"))
        elif not _GAP.fullmatch(gap):
            raise Unclear("its syntax is unusual")
        blanks = gap.replace("\\\n", "")
        if gap and not blanks:
            raise Unclear("a word goes on over a line break")
        if "\n" in blanks:
            self._tokens.append(Token("\n", is_operator=True))
        self._at = max(self._at, start)
        return False

    def _take(self, node: Node, joined: bool) -> None:
        kind, text = node.type, self._text(node.start_byte, node.end_byte)
        last = self._tokens[-1] if self._tokens else None
        joined = joined and last is not None
        if not node.is_named and _OPERATOR.fullmatch(text):
            if last and joined and last.is_operator and last.text not in ("(", ")") and text != ")":
                raise Unclear("two operators touch")
            self._tokens.append(Token(text, is_operator=True, joined=joined))
        elif kind == "heredoc_start":
            self._expect_document(text)
        elif text.startswith("#") and not (joined and last and not last.is_operator):
            if kind != "comment" or "\n" in text or (joined and last and last.text == ")"):
                raise Unclear("its syntax is unusual")
        elif last and joined and not last.is_operator:
            if self._document and last is self._document[0]:
                raise Unclear("a here-document's name is unusual")
            last.text += self._piece(node, text, last)
        else:
            self._tokens.append(word := Token("", joined=joined))
            word.text = self._piece(node, text, word)

    def _piece(self, node: Node, text: str, word: Token) -> str:
        match node.type:
            case "raw_string" if text.count("'") == 2:
                return quoted(text[1:-1])
            case "ansi_c_string" if re.fullmatch(r"\$'(?:[^'\\]|\\[ntr\\])*'", text):
                return quoted(_ESCAPE.sub(lambda found: _ANSI_ESCAPES[found[1]], text[2:-1]))
            case "string" if text[0] == text[-1] == '"':
                span = (node.start_byte + 1, node.end_byte - 1)
                return self._interpolated(*span, _substitutions_in(node), word, in_quotes=True)
            case "command_substitution" | "process_substitution":
                word.inner.append(self._substitution(node))
                return UNKNOWN if node.type == "command_substitution" else PIPE
        if _BARE.fullmatch(text):
            return _ESCAPE.sub(lambda found: quoted(found[1]), text)
        whole = _EXPANSION.match(self._text(node.start_byte, node.end_byte) + self._after(node))
        if whole and whole[0] == text:
            return _expansion(whole)
        if text == "$" and self._after(node) in " \t\n":
            return text
        raise Unclear(f"it uses `{text.strip()[:30]}`")

    def _after(self, node: Node) -> str:
        return self._source[node.end_byte : node.end_byte + 1].decode("latin-1")

    def _substitution(self, node: Node) -> list[Token]:
        opening, *inside, closing = node.children
        text = self._text(node.start_byte, node.end_byte)
        # Between backticks, bash first looks for the end and removes escapes, and only then parses.
        if text.startswith("$((") or not re.fullmatch(r"[$<>]\(.*\)|`[^`\\#]*`", text, re.DOTALL):
            raise Unclear("a substitution is unusual")
        scanner = _Scanner(self._source, opening.end_byte, self._depth + 1)
        return scanner.scan(inside, closing.end_byte - 1)

    def _interpolated(
        self, start: int, end: int, known: dict[int, Node], word: Token, *, in_quotes: bool
    ) -> str:
        """Text in double quotes or in a here-document."""
        pieces = [quoted("")]
        for place in (*sorted(place for place in known if start <= place < end), end):
            text, at = self._text(start, place), 0
            while at < len(text):
                found = _IN_QUOTES.match(text, at)
                if not found or (found["mark"] and in_quotes):
                    raise Unclear(f"it uses `{text[at : at + 30]}`")
                at, plain = found.end(), found["text"] or found["escaped"] or found["mark"]
                if found["escaped"] != "\n":
                    pieces.append(quoted(plain) if plain else _expansion(found))
            if place < end:
                if text.endswith("$") or (start := known[place].end_byte) > end:
                    raise Unclear("a substitution is unusual")
                word.inner.append(self._substitution(known[place]))
                pieces.append(UNKNOWN)
        return "".join(pieces)

    def _expect_document(self, text: str) -> None:
        found = _DELIMITER.fullmatch(text)
        if not found or self._document or not self._tokens[-1].text.startswith("<<"):
            raise Unclear("a here-document is unusual")
        indented, word = self._tokens[-1].text == "<<-", Token("")
        self._document = (word, found[2] or found[3], text != found[2], indented)
        self._tokens.append(word)

    def _read_document(
        self, start: int, word: Token, delimiter: str, literal: bool, indented: bool
    ) -> None:
        name = (rb"\t*" if indented else b"") + re.escape(delimiter.encode())
        last = re.compile(rb"^" + name + rb"$", re.MULTILINE).search(self._source, start, self._end)
        if not last:
            raise Unclear("a here-document has no end")
        text = self._text(start, last.start())
        # In a substitution, bash also ends one at a line such as `END)`.
        if (not literal and "\\\n" in text) or (
            self._depth and re.search(rf"^\t*{re.escape(delimiter)}", text, re.MULTILINE)
        ):
            raise Unclear("a here-document is unusual")
        if literal:
            word.text = quoted(text)
        else:
            span = (start, last.start())
            word.text = self._interpolated(*span, self._substitutions, word, in_quotes=False)
        self._tokens.append(Token("\n", is_operator=True))
        self._at, self._document, self._substitutions = last.end(), None, {}


def _substitutions_in(node: Node) -> dict[int, Node]:
    """By where they start. One that tree-sitter misses is met in the text, and refused."""
    return {part.start_byte: part for part in node.children if part.type == "command_substitution"}


def _expansion(found: re.Match[str]) -> str:
    if name := found["name"] or found["braced"]:
        return variable(name)
    return UNKNOWN + (variable(found["changed"]) if found["changed"] else "")
