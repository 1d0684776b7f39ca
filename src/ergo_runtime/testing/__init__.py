"""Testing agents with no network and no key: a scripted model, and cases written in YAML."""

from importlib import import_module
from typing import TYPE_CHECKING

from .scripted import ScriptedModel as ScriptedModel
from .scripted import Step as Step
from .scripted import Turn as Turn
from .scripted import call as call

if TYPE_CHECKING:
    from .cases import Case as Case
    from .cases import load_cases as load_cases
    from .cases.bench import Bench as Bench
    from .cases.bench import Verdict as Verdict
    from .cases.live import Live as Live
else:
    _HOMES = {
        "Bench": "cases.bench",
        "Case": "cases",
        "Live": "cases.live",
        "Verdict": "cases.bench",
        "load_cases": "cases",
    }

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f".{_HOMES[name]}", __name__), name)
