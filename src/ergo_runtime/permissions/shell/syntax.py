"""Tokens grouped as bash groups them."""

import re
from dataclasses import dataclass, field

from .limits import MAX_NESTING, Unclear
from .tokens import Token

_REDIRECTS = ("<", ">", "&>")
_CLOSERS = frozenset((")", "}", "then", "elif", "else", "fi", "do", "done"))
_UNSUPPORTED = frozenset(("case", "esac", "function", "select", "coproc", "in", "!"))
_OPENERS = frozenset(("(", "{", "if", "while", "until", "for"))


@dataclass(slots=True)
class Redirect:
    descriptor: str
    operator: str
    target: Token


@dataclass(slots=True)
class Command:
    keyword: str = ""
    """What opens it, if it is a compound command."""
    words: list[Token] = field(default_factory=list)
    """For `for`, the variable and then its values."""
    redirects: list[Redirect] = field(default_factory=list)
    bodies: list["Script"] = field(default_factory=list)


@dataclass(slots=True)
class Pipeline:
    after: str
    """`&&`, `||`, or nothing at the start of a list."""
    commands: list[Command]
    negated: bool


Script = list[Pipeline]


def script_of(tokens: list[Token]) -> Script:
    return _Grouper(tokens).script(0, "")


class _Grouper:
    def __init__(self, tokens: list[Token]) -> None:
        self._waiting = [Token("", is_operator=True), *reversed(tokens)]
        self._closer = ""

    def _next_is(self, *texts: str) -> bool:
        return self._waiting[-1].text in texts

    def _skip(self, *texts: str) -> str:
        return self._waiting.pop().text if self._next_is(*texts) else ""

    def _skip_lines(self) -> None:
        while self._skip("\n"):
            pass

    def script(self, depth: int, *closers: str) -> Script:
        """Up to and with one of the closers. Quoted words differ from keywords by their marks."""
        if depth > MAX_NESTING:
            raise Unclear(f"it nests deeper than {MAX_NESTING}")
        script, after = Script(), ""
        while True:
            self._skip_lines()
            if not after and self._next_is(*closers):
                self._closer = self._waiting.pop().text
                return script
            negated, commands = bool(self._skip("!")), [self._command(depth)]
            while self._skip("|", "|&"):
                self._skip_lines()
                commands.append(self._command(depth))
            script.append(Pipeline(after, commands, negated))
            after = self._skip("&&", "||")
            if not (after or self._skip(";", "&", "\n") or self._next_is(*closers)):
                raise Unclear("its syntax is unusual")

    def _command(self, depth: int) -> Command:
        first = self._waiting[-1].text
        if first in _UNSUPPORTED or first in _CLOSERS:
            raise Unclear(f"it uses `{first}`")
        command = Command()
        if first in _OPENERS:
            command.keyword = self._waiting.pop().text
            self._compound(command, depth + 1)
        while True:
            token = self._waiting[-1]
            if token.is_operator and not token.text.startswith(_REDIRECTS):
                break
            if token.is_operator or self._is_descriptor():
                command.redirects.append(self._redirect())
            elif command.keyword:
                break
            else:
                command.words.append(self._waiting.pop())
        if not (command.keyword or command.words or command.redirects):
            raise Unclear("its syntax is unusual")
        return command

    def _compound(self, command: Command, depth: int) -> None:
        def body(*closers: str) -> str:
            command.bodies.append(self.script(depth, *closers))
            return self._closer

        match command.keyword:
            case "(" if self._next_is("(") and self._waiting[-1].joined:
                raise Unclear("it uses `((`")
            case "(" | "{":
                body(")" if command.keyword == "(" else "}")
            case "if":
                while body("then") and (closer := body("elif", "else", "fi")) == "elif":
                    pass
                if closer == "else":
                    body("fi")
            case "for":
                while not self._waiting[-1].is_operator:
                    command.words.append(self._waiting.pop())
                self._skip(";")
                self._skip_lines()
                if [word.text for word in command.words[1:2]] != ["in"] or not self._skip("do"):
                    raise Unclear("a `for` loop is unusual")
                del command.words[1]
                body("done")
            case _:
                body("do")
                body("done")

    def _is_descriptor(self) -> bool:
        word, following = self._waiting[-1].text, self._waiting[-2]
        if not (following.is_operator and following.joined and following.text[0] in "<>"):
            return False
        if re.fullmatch(r"\{.*\}|\d{2,}", word):
            raise Unclear("a redirection is unusual")
        return word.isascii() and word.isdigit()

    def _redirect(self) -> Redirect:
        descriptor = "" if self._waiting[-1].is_operator else self._waiting.pop().text
        operator = self._waiting.pop().text
        if operator.endswith("&-"):
            return Redirect(descriptor, operator[:-1], Token("-"))
        if self._waiting[-1].is_operator:
            raise Unclear("a redirection has no target")
        return Redirect(descriptor, operator, self._waiting.pop())
