"""`{{name}}` and `{{name.field}}` in a node's input."""

import re
from collections.abc import Callable, Iterator

from ...text import excerpt

# In order: an escape, a reference, and braces that are neither.
_BRACES = re.compile(r"\\\{\{|\{\{[ \t]*+([\w-]++(?:\.[\w-]++)*+)[ \t]*\}\}|\{\{(?!\{)")


def references(template: str) -> Iterator[tuple[str, list[str]]]:
    """Each name, in lower case, with the fields below it. Raises `ValueError`."""
    for found in _BRACES.finditer(template):
        if found[1]:
            name, *fields = found[1].split(".")
            yield name.lower(), fields
        elif found[0] == "{{":
            raise ValueError(excerpt(template[found.start() :].partition("\n")[0], 40))


def fill(template: str, look_up: Callable[[str, list[str]], str]) -> str:
    """In one pass, so that braces in what is filled in stay as they are."""

    def value(found: re.Match[str]) -> str:
        if not found[1]:
            return "{{"
        name, *fields = found[1].split(".")
        return look_up(name.lower(), fields)

    return _BRACES.sub(value, template)
