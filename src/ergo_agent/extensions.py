"""Loading the installed extensions that settings name. Imported only if they name any."""

from collections.abc import Iterable
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path

from ergo_runtime.errors import ErgoError, InputError, did_you_mean
from ergo_runtime.extensions import Extension

GROUP = "ergo.extensions"
_OTEL = EntryPoint("otel", "ergo_agent.telemetry:from_environment", GROUP)


def load_extensions(named: Iterable[tuple[str, Path | None]]) -> list[Extension]:
    """Each name comes with the file that gives it."""
    loaded: dict[str, Extension] = {}
    for name, path in named:
        if (key := name.lower()) not in loaded:
            loaded[key] = _load(_OTEL if key == _OTEL.name else _find(key, path), path)
    return list(loaded.values())


def _find(name: str, path: Path | None) -> EntryPoint:
    installed = entry_points(group=GROUP)
    found = {point.value: point for point in installed if point.name.lower() == name}
    if len(found) > 1:
        cause = f"The extension '{name}' is installed twice: {', '.join(sorted(found))}."
        raise InputError(cause, "Uninstall one.", path=path)
    if not found:
        names = sorted({_OTEL.name, *installed.names})
        fix = f"Install it in Ergo's own environment, which has: {', '.join(names)}."
        cause = f"The extension '{name}' is not installed."
        raise InputError(cause, did_you_mean(name, names) + fix, path=path)
    return found.popitem()[1]


def _load(point: EntryPoint, path: Path | None) -> Extension:
    cause = f"The extension '{point.name}' can't be loaded"
    fix = "Mend it, or take it out of `extensions`."
    try:
        found = point.load()
        made: Extension = found() if callable(found) else found
    except ErgoError as error:
        raise InputError(f"{cause}. {error}", path=path) from error
    except (Exception, SystemExit) as error:
        if point is _OTEL and isinstance(error, ImportError):
            fix = "Install ergo-agent[otlp]."
        raise InputError(f"{cause}: {type(error).__name__}: {error}.", fix, path=path) from error
    if not hasattr(type(made), "__ergo_extension__"):
        raise InputError(f"{cause}: {point.value} gives no Extension.", fix, path=path)
    made.name = made.name or point.name
    return made
