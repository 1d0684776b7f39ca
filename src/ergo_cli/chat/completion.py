"""Completing /commands, their arguments and @files."""

from collections.abc import AsyncGenerator, Callable, Iterable, Iterator, Mapping

from prompt_toolkit.completion import CompleteEvent, Completer, Completion
from prompt_toolkit.document import Document

from ergo_agent.views.wording import one_line

from .mentions import BEING_TYPED, FileIndex, mention_of

Choices = Callable[[str], Mapping[str, str]]
"""What may follow a command, or with "" the commands themselves: each with a description."""


def is_completable(document: Document) -> bool:
    before = document.text_before_cursor
    naming = before.startswith("/") and " " not in before and "\n" not in before
    return naming or bool(BEING_TYPED.search(before[-300:]))


class ChatCompleter(Completer):
    def __init__(self, choices: Choices, files: FileIndex) -> None:
        self._choices, self._files = choices, files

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
        else:
            for completion in self.get_completions(document, complete_event):
                yield completion


def _fitting(names: Iterable[str], typed: str) -> list[str]:
    holding = [name for name in names if typed.lstrip("/") in name.lower()]
    return [name for name in holding if name.lower().startswith(typed)] or holding
