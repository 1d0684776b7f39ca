"""From a function's signature to a JSON Schema, and from a model's arguments to Python values."""

import inspect
import re
from collections.abc import Callable
from typing import Annotated, Any, get_args, get_origin, get_type_hints

import msgspec

from ..errors import InputError, ToolError
from ..json_types import custom_value, decodable, schema_of

_ARGS_SECTION = re.compile(r"^(?:Args|Arguments|Parameters):\n((?:[ \t]+.*\n?|\n)*)", re.MULTILINE)
_ARGUMENT = re.compile(r"^([ \t]+)(\w+)(?: \(.*?\))?:(.*(?:\n\1[ \t]+.*)*)", re.MULTILINE)


class Signature:
    def __init__(self, function: Callable[..., Any], name: str) -> None:
        doc = inspect.getdoc(function) or ""
        section = _ARGS_SECTION.search(doc)
        found = _ARGUMENT.findall(section[1]) if section else []
        self.description = _ARGS_SECTION.sub("", doc).strip()
        self.context_parameter: str | None = None
        try:
            fields = self._fields(function, {key: " ".join(text.split()) for _, key, text in found})
            self._type = msgspec.defstruct(
                "Arguments", fields, kw_only=True, forbid_unknown_fields=True
            )
            self._decoder = msgspec.json.Decoder(self._type, dec_hook=custom_value)
            self.schema = schema_of(self._type, recursive=False)
            for key, parameter in self.schema["properties"].items():
                _simplify(parameter, optional=key not in self.schema["required"])
        except Exception as error:  # Pydantic has errors of its own
            raise InputError(
                f"The tool '{name}' has a signature that a model can't call: {error}.",
                "Give each parameter a name and a type that JSON can express.",
            ) from None

    def _fields(self, function: Callable[..., Any], notes: dict[str, str]) -> list[Any]:
        hints = _parameter_hints(function)
        fields: list[Any] = []
        for name, parameter in inspect.signature(function).parameters.items():
            if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
                raise TypeError(f"'{parameter}' can't be passed by name")
            if name not in hints:
                raise TypeError(f"'{name}' has no type annotation")
            hint = hints[name]
            if getattr(get_origin(hint) or hint, "__ergo_context__", False):
                self.context_parameter = name
                continue
            extras = get_args(hint)[1:] if get_origin(hint) is Annotated else ()
            hint = decodable(hint)
            if note := next((text for text in extras if isinstance(text, str)), notes.get(name)):
                hint = Annotated[hint, msgspec.Meta(description=note)]
            default = parameter.default
            if default is parameter.empty:
                fields.append((name, hint))
            elif isinstance(default, (str, int, float, type(None))):
                fields.append((name, hint, default))
            else:
                fields.append((name, hint, msgspec.field(default_factory=_constant(default))))
        return fields

    def parse(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """Validated values. Going through JSON means that a tool can't alter the logged call."""
        try:
            parsed = self._decoder.decode(msgspec.json.encode(arguments))
        except msgspec.ValidationError:
            try:
                repaired = msgspec.json.encode(self._repaired(arguments))
                parsed = msgspec.json.decode(
                    repaired, type=self._type, strict=False, dec_hook=custom_value
                )
            except msgspec.ValidationError as error:
                raise ToolError(f"Invalid arguments: {error}.", "Nothing was run.") from None
        return msgspec.structs.asdict(parsed)

    def _repaired(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """Undo two habits of models, in values that fail as sent: needless nulls, quoted JSON."""
        repaired = dict(arguments)
        for field in msgspec.structs.fields(self._type):
            value = arguments.get(field.name)
            if field.name not in arguments or _fits(value, field.type):
                continue
            if value is None and not field.required:
                del repaired[field.name]
            elif isinstance(value, str) and value.lstrip().startswith(("[", "{")):
                repaired[field.name] = _unquoted(value)
        return repaired


def _parameter_hints(function: Callable[..., Any]) -> dict[str, Any]:
    """Leaves out the return type, which is often imported for type checkers only."""

    def stand_in() -> None: ...

    original = inspect.unwrap(function)
    stand_in.__annotations__ = {k: v for k, v in original.__annotations__.items() if k != "return"}
    return get_type_hints(stand_in, getattr(original, "__globals__", {}), include_extras=True)


def _constant(value: object) -> Callable[[], object]:
    return lambda: value


def _fits(value: object, hint: Any) -> bool:
    try:
        msgspec.convert(value, hint, dec_hook=custom_value)
    except msgspec.ValidationError:
        return False
    return True


def _unquoted(text: str) -> object:
    try:
        return msgspec.json.decode(text)
    except (msgspec.DecodeError, RecursionError):
        return text


def _simplify(parameter: dict[str, Any], *, optional: bool) -> None:
    """Give a parameter one plain `type` where that says enough: chat templates read no more."""
    choices = [choice for choice in parameter.get("anyOf", ()) if choice != {"type": "null"}]
    if optional and len(choices) == 1:
        del parameter["anyOf"]
        parameter.update(choices[0])
    if parameter.get("default", "") is None:
        del parameter["default"]
