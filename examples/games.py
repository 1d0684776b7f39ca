"""What the games share: a ballot that can't be spoilt, and the count."""

from collections import Counter
from collections.abc import Iterable
from typing import Any


def ballot(names: Iterable[str]) -> dict[str, Any]:
    """A JSON Schema. An answer with any other name goes back to the model."""
    return {
        "type": "object",
        "properties": {"name": {"type": "string", "enum": list(names)}},
        "required": ["name"],
        "additionalProperties": False,
    }


def most_voted(votes: Iterable[str]) -> str | None:
    """None if it is a tie."""
    (name, most), *others = Counter(votes).most_common()
    return None if others and others[0][1] == most else name
