"""Templates as prompts."""

import os
import re
from collections.abc import Mapping, Sequence

import mcp_types as types

from ergo_runtime.errors import InputError
from ergo_runtime.resources.commands import PLACEHOLDER, counted_from_one, fill_template
from ergo_runtime.resources.root import Root
from ergo_runtime.resources.skills import Template, read_body

_ALL = "arguments"
_MAX_POSITIONS = 9


class Prompts:
    def __init__(self, roots: Sequence[Root]) -> None:
        self._roots = [root for root in roots if root.trusted]

    def listed(self) -> list[types.Prompt]:
        prompts = []
        for key in sorted({key for root in self._roots for key in root.templates.usable}):
            try:
                template = self._find(key)
                arguments = _arguments(_body(template))
            except InputError:  # asking for it by name says what is wrong
                continue
            name, description = template.name, template.description
            prompts.append(types.Prompt(name=name, description=description, arguments=arguments))
        return prompts

    def filled(self, name: str, given: Mapping[str, str]) -> types.GetPromptResult:
        template = self._find(name)
        body = _body(template)
        arguments = _arguments(body)
        names = [argument.name for argument in arguments]
        takes = f"It takes: {', '.join(names)}."
        if unknown := given.keys() - set(names):
            raise InputError(f"The prompt '{name}' has no argument '{min(unknown)}'.", takes)
        if missing := [a.name for a in arguments if a.required and a.name not in given]:
            raise InputError(f"The prompt '{name}' needs '{missing[0]}'.", takes)
        if names == [_ALL]:
            text = fill_template(body, given.get(_ALL, "").strip())
        else:
            text = _by_position(body, [given.get(name, "") for name in names])
        message = types.PromptMessage(role="user", content=types.TextContent(text=text))
        return types.GetPromptResult(description=template.description, messages=[message])

    def _find(self, name: str) -> Template:
        for root in self._roots:
            if template := root.templates.get(name):
                return template
        raise InputError(f"There is no prompt '{name}'.", "See prompts/list.")


def _body(template: Template) -> str:
    return counted_from_one(read_body(template.path), template.path)


def _arguments(body: str) -> list[types.PromptArgument]:
    """One for each position, if positions are all that it uses."""
    used = [(p["bare"] or p["braced"] or "@", p["default"]) for p in PLACEHOLDER.finditer(body)]
    if not used or not all(key.isdigit() and int(key) <= _MAX_POSITIONS for key, _ in used):
        return [types.PromptArgument(name=_ALL, description="As typed after the command.")]
    needed = {int(key) for key, default in used if default is None}
    last = max(int(key) for key, _ in used)
    return [types.PromptArgument(name=f"arg{n}", required=n in needed) for n in range(1, last + 1)]


def _by_position(body: str, values: Sequence[str]) -> str:
    """Through stand-ins, since a command line has no way to quote both kinds of quote."""
    tag = os.urandom(8).hex()
    words = (f"{tag}{index}" if value else '""' for index, value in enumerate(values))
    filled = fill_template(body, " ".join(words))
    return re.sub(rf"{tag}(\d)", lambda found: values[int(found[1])], filled)
