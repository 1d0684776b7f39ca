"""Turning a blueprint into files."""

import os
import tempfile
from pathlib import Path
from typing import Any

from packaging.licenses import InvalidLicenseExpression, canonicalize_license_expression

from ergo_runtime.text import printable

from ..bundled import bundled
from ..core_export import copy_runtime, core_requirements, part_requirements
from ..packaging.build import Package, build_package
from ..packaging.manifest import MANIFEST, digest
from ..staging import refuse_existing, staged
from .blueprint import EXAMPLE_TOOL, Blueprint
from .names import distribution_for
from .quoting import markdown, quoted, yaml_scalar

_DEFAULT_DESCRIPTION = "Answers questions clearly, and says what each answer rests on."
_ABOUT_CASES = (
    "\n## Test it\n\nIn this folder, `ergo test` runs the cases in `tests/`, with no key.\n"
)


def generate(blueprint: Blueprint, output: Path) -> Path:
    """Create `output`, whole or not at all. Returns the entry agent's file."""
    refuse_existing(output)
    entry = Path("agents", f"{blueprint.name}.md")
    if blueprint.module is None:
        with tempfile.TemporaryDirectory(prefix="ergo-") as root, staged(output) as folder:
            _render("agents", Path(root), _agent_values(blueprint))
            package = build_package(blueprint.name, Path(root), folder, license=blueprint.license)
            _add_cases(package, blueprint)
        return output / entry
    with staged(output) as folder:
        _render("app", folder, _app_values(blueprint))
        _render("agents", folder / "resources", _agent_values(blueprint))
        _render("cases", folder / "tests", _agent_values(blueprint))
        if blueprint.core is None:
            copy_runtime(folder / "src" / blueprint.module / "_core", blueprint.parts)
    return output / "resources" / entry


def first_commands(blueprint: Blueprint) -> list[str]:
    """What to type in the new folder to get an answer."""
    question = "What is the weather in Paris?" if EXAMPLE_TOOL in blueprint.tools else "Hello!"
    model = "" if blueprint.model else "ERGO_MODEL=PROVIDER/ID "
    if blueprint.module is None:
        return ["ergo test", f'{model}ergo run --root . "{question}"']
    return [
        "python3 -m venv .venv",
        '.venv/bin/pip install -e ".[test]"',
        ".venv/bin/pytest",
        f'{model}.venv/bin/{blueprint.name} "{question}"',
    ]


def _add_cases(package: Package, blueprint: Blueprint) -> None:
    """The manifest has a hash of every file, so the package stays valid only if it has theirs."""
    folder, manifest = package.path, package.manifest
    _render("cases", folder / "tests", _agent_values(blueprint))
    with (folder / "README.md").open("a", encoding="utf-8") as readme:
        readme.write(_ABOUT_CASES)
    hashes = dict(manifest.ergo.integrity or {})
    for path in (folder / "README.md", *(folder / "tests").iterdir()):
        hashes[path.relative_to(folder).as_posix()] = digest([path.read_bytes()])
    manifest.ergo.integrity = dict(sorted(hashes.items()))
    manifest.files = sorted([*(manifest.files or ()), "tests"])
    (folder / MANIFEST).write_bytes(manifest.encode())


def _render(template: str, folder: Path, values: dict[str, Any]) -> None:
    from copier import Settings, run_copy
    from plumbum import local

    source = str(bundled("templates") / template)
    # Copier runs any git that it finds, and with GIT_DIR set it would clone that repository.
    with local.env(PATH=os.devnull):
        run_copy(source, folder, values, settings=Settings(), defaults=True, quiet=True)
    # It also copies the templates' modes, and an installed template may be read-only.
    for path in folder.rglob("*"):
        if path.is_file():
            path.chmod(folder.stat().st_mode & 0o666)


def _agent_values(blueprint: Blueprint) -> dict[str, Any]:
    description = blueprint.description or _DEFAULT_DESCRIPTION
    provider, _, model = (blueprint.model or "").partition("/")
    keys = {
        "name": blueprint.name,
        "description": description,
        "provider": provider,
        "model": model,
    }
    return {
        **_shared_values(blueprint),
        "purpose": printable(description, keep_direction=True),
        # An app's model is only a default, which a profile's routing would override.
        "routed": blueprint.model and blueprint.module is None,
        "yaml": {key: yaml_scalar(text) for key, text in keys.items()},
    }


def _app_values(blueprint: Blueprint) -> dict[str, Any]:
    description, core = blueprint.description or _DEFAULT_DESCRIPTION, blueprint.core
    # Hatch takes braces in a requirement for fields of its own, unless they are doubled.
    requirements = (
        [str(core).replace("{", "{{").replace("}", "}}")] if core else core_requirements()
    )
    return {
        **_shared_values(blueprint),
        "module": blueprint.module,
        "distribution": distribution_for(blueprint.name),
        "carried": core is None,
        "core": "ergo_runtime" if core else "._core",
        "parts": blueprint.parts,
        "core_url": core and core.url,
        "model": blueprint.model,
        "license": blueprint.license,
        "spdx": _is_spdx(blueprint.license or ""),
        "commands": first_commands(blueprint),
        "markdown": {"name": markdown(blueprint.name), "description": markdown(description)},
        "quoted": {
            "description": quoted(description),
            "model": quoted(blueprint.model or ""),
            "license": quoted(blueprint.license or ""),
            "requirements": list(map(quoted, requirements + part_requirements(blueprint.parts))),
        },
    }


def _shared_values(blueprint: Blueprint) -> dict[str, Any]:
    delegates = blueprint.delegates
    return {
        "name": blueprint.name,
        "role": blueprint.role,
        "tools": blueprint.tools,
        "delegates": list(delegates.values()),
        **{job: delegates.get(job) for job in ("investigator", "finder", "checker")},
    }


def _is_spdx(license: str) -> bool:
    """Build tools take any other text only in the field's older form."""
    try:
        canonicalize_license_expression(license)
    except InvalidLicenseExpression:
        return False
    return True
