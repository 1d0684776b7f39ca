"""What `ergo install`, `update` and `remove` say that they did."""

from collections.abc import Sequence

from ergo_runtime.tools.listing import counted

from ..installing.preview import Preview, graph_names
from ..installing.scope import Scope
from ..installing.store import Installed
from ..output import note, say, say_json


def report(
    scope: Scope, outcomes: Sequence[tuple[Installed, str, Preview | None]], as_json: bool
) -> None:
    trusted = scope.is_trusted()
    if as_json:
        packages = [
            {"name": package.name, "status": status, "folder": package.folder}
            | {key: getattr(package.pin, key) for key in ("source", "version", "commit")}
            | {"agents": sorted(package.pin.agents)}
            | (shown.as_json() if shown else {})
            for package, status, shown in outcomes
        ]
        say_json(
            {"scope": scope.label, "lock": scope.lock, "trusted": trusted, "packages": packages}
        )
    else:
        say(
            "\n".join(_line(*outcome[:2], scope) for outcome in outcomes) or "Nothing is installed."
        )
    if not trusted and any(status not in ("planned", "refused") for _, status, _ in outcomes):
        note("This project's packages load once it is trusted. Read it, then run `ergo trust`.")


def _line(package: Installed, status: str, scope: Scope) -> str:
    pin = package.pin
    kinds = {
        "agent": pin.agents,
        "skill": pin.skills,
        "template": pin.templates,
        "graph": graph_names(pin),
    }
    held = ", ".join(counted(len(items), kind) for kind, items in kinds.items() if items)
    verb = {"planned": "Would install", "unchanged": "Up to date:"}.get(status, status.title())
    return f"{verb} {package.name} {pin.edition}".rstrip() + f" ({held}) for the {scope.label}."
