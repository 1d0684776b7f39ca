"""A question's schema as a form: its fields, and answers from the words that people type."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ergo_runtime.errors import InputError, did_you_mean
from ergo_runtime.events import Question

_YES_NO = dict.fromkeys(("y", "yes", "true"), True) | dict.fromkeys(("n", "no", "false"), False)


@dataclass(frozen=True, slots=True)
class Field:
    name: str
    """Empty if the whole answer is this one value."""
    prompt: str
    choices: list[tuple[Any, str]]
    """Each value, with its label."""
    kinds: frozenset[str]
    """The JSON types that it takes beyond its choices."""
    required: bool
    schema: dict[str, Any]

    def value_of(self, words: str) -> Any:
        """A choice by its value or label, in any letter case; else text, or JSON."""
        for fold in (str, str.casefold):
            for index in (0, 1):
                found = [c for c in self.choices if fold(str(c[index])) == fold(words.strip())]
                if len(found) == 1:
                    return found[0][0]
        if "string" in self.kinds:
            return words
        if "boolean" in self.kinds and words.strip().lower() in _YES_NO:
            return _YES_NO[words.strip().lower()]
        if self.choices and not self.kinds:
            listed = ", ".join(str(value) for value, _ in self.choices)
            raise InputError(f"'{words}' is not one of the choices.", f"They are: {listed}.")
        try:
            return json.loads(words)
        except (ValueError, RecursionError):
            if "array" in self.kinds:
                return [item.strip() for item in words.split(",") if item.strip()]
            return words


def fields_of(question: Question) -> list[Field]:
    schema = _followed(question.schema, question.schema)
    if not (properties := schema.get("properties")):
        return [_field("", schema, question.schema, required=True)]
    required = schema.get("required", ())
    return [
        _field(name, part, question.schema, required=name in required)
        for name, part in properties.items()
    ]


def answer_from_values(question: Question, values: dict[str, Any]) -> Any:
    """From the value of each field, by its name. Raises if the whole doesn't fit."""
    from ergo_runtime.schema_check import misfit

    answer = values if question.schema.get("properties") else values.get("", values)
    if fault := misfit(answer, question.schema):
        raise InputError(f"That doesn't fit: {fault}")
    return answer


def answer_from_words(question: Question, words: Sequence[str]) -> Any:
    """NAME=VALUE for each field. If there is only one field, its name may be left out."""
    fields = {field.name: field for field in fields_of(question)}
    named = {name.casefold(): name for name in fields} | {name: name for name in fields}

    def name_in(word: str) -> str | None:
        name, equals, _ = word.partition("=")
        return (named.get(name) or named.get(name.casefold())) if equals else None

    if len(fields) == 1 and not name_in(words[0]):
        (only,) = fields.values()
        value = only.value_of(" ".join(words))
        return {only.name: value} if only.name else value
    answer = {}
    for word in words:
        if not (name := name_in(word)):
            hint = did_you_mean(word.partition("=")[0], fields)
            fix = f"{hint}Write NAME=VALUE, with one of: {', '.join(fields)}."
            raise InputError(f"'{word}' answers none of the questions.", fix)
        if name in answer:
            raise InputError(f"'{name}' is answered twice.", "Give it once.")
        answer[name] = fields[name].value_of(word.partition("=")[2])
    return answer


def _followed(part: Any, whole: dict[str, Any]) -> dict[str, Any]:
    if not isinstance(part, dict):
        return {}
    target: dict[str, Any] = whole.get("$defs", {}).get(part.get("$ref", "").split("/")[-1], {})
    return target | part


def _field(name: str, schema: Any, whole: dict[str, Any], *, required: bool) -> Field:
    part = _followed(schema, whole)
    choices: list[tuple[Any, str]] = []
    kinds: set[str] = set()
    for way in part.get("anyOf") or part.get("oneOf") or [part]:
        way = _followed(way, whole)
        if "const" in way:
            choices.append((way["const"], str(way.get("title", way["const"]))))
        elif "enum" in way:
            choices += [(value, str(value)) for value in way["enum"]]
        else:
            kind = way.get("type", "string")
            kinds.update([kind] if isinstance(kind, str) else kind)
    prompt = part.get("description") or (part.get("title") if name else "") or name
    return Field(name, str(prompt), choices, frozenset(kinds), required, part)
