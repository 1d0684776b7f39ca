"""Completing /commands, their arguments and @files."""

import re
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterable, Iterator, Mapping

from prompt_toolkit.completion import CompleteEvent, Completer, Completion
from prompt_toolkit.document import Document

from ergo_agent.views.wording import one_line
from ergo_runtime.text import printable

from .mentions import BEING_TYPED, FileIndex, mention_of

Choices = Callable[[str], Mapping[str, str]]
"""What may follow a command, or with "" the commands themselves: each with a description."""
Served = Callable[[str], Awaitable[tuple[str, Mapping[str, str]]]]
"""For a line that names an MCP server's prompts: the word being typed, and its choices."""
_SERVED = re.compile(r"/mcp:[\w-]+:.*", re.IGNORECASE)


def is_completable(document: Document) -> bool:
    before = document.text_before_cursor
    naming = before.startswith("/") and " " not in before and "\n" not in before
    return naming or bool(BEING_TYPED.search(before[-300:]))


class ChatCompleter(Completer):
    def __init__(self, choices: Choices, files: FileIndex, served: Served) -> None:
        self._choices, self._files, self._served = choices, files, served

    def get_completions(
        self, document: Document, complete_event: CompleteEvent
    ) -> Iterator[Completion]:
        before = document.text_before_cursor
        if before.startswith("/") and "\n" not in before:
            command, space, argument = before.partition(" ")
            typed, choices = (
                (argument, self._choices(command)) if space else (command, self._choices(""))
            )
            for name in _fitting(choices, typed.lower()):
                yield Completion(name, -len(typed), one_line(name), one_line(choices[name], 70))

    async def get_completions_async(
        self, document: Document, complete_event: CompleteEvent
    ) -> AsyncGenerator[Completion, None]:
        if found := BEING_TYPED.search(document.text_before_cursor[-300:]):
            for path in await self._files.matching(found[1] or found[2] or ""):
                yield Completion(mention_of(path), -len(found[0]), path)
        elif _SERVED.fullmatch(document.text_before_cursor):
            typed, choices = await self._served(document.text_before_cursor)
            for name in (name for name in choices if name.lower().startswith(typed.lower())):
                text = printable(name)
                yield Completion(text, -len(typed), one_line(name), one_line(choices[name], 70))
        else:
            for completion in self.get_completions(document, complete_event):
                yield completion


def _fitting(names: Iterable[str], typed: str) -> list[str]:
    holding = [name for name in names if typed.lstrip("/") in name.lower()]
    return [name for name in holding if name.lower().startswith(typed)] or holding
