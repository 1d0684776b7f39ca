"""Copies of the core: a project of its own, `ergo-core`, or the one that an app carries."""

import re
import shutil
from collections.abc import Callable, Sequence
from importlib import metadata
from pathlib import Path

import ergo_runtime
from ergo_agent.files import replace_file
from ergo_runtime.errors import InputError

from .bundled import bundled
from .core_parts import PARTS, paths_of
from .staging import staged

_DISTRIBUTION = "ergo-agent"
_RUNTIME = Path(ergo_runtime.__file__).parent
_CORE_LIBRARIES = (
    "aiohttp",
    "jsonschema",
    "msgspec",
    "pathspec",
    "python-frontmatter",
    "pyyaml",
    "referencing",
    "tree-sitter",
    "tree-sitter-bash",
    "yarl",
)
_DROPPINGS = re.compile(r"__pycache__|\..*|.*(?:\.py[co]|\.orig|\.rej|~)")

# Importing a part that is absent meets this, so the core itself needs no checks.
_STAND_IN_MARK = '"""Stands in for a part that this copy of the core leaves out."""\n'
_STAND_IN = (
    _STAND_IN_MARK
    + """
from {dots}errors import InputError

raise InputError(
    "This copy of the Ergo core leaves out the part {names}.",
    "{fix}",
    code="missing-part",
)
"""
)
_FIX_FOR_APP = "In the app's folder, run `ergo export-core --with {name} --add-to .`."
_FIX_FOR_EXPORT = "Export it again with `--with {name}`, and install that."


def export_core(output: Path, parts: Sequence[str] = ()) -> None:
    """The same bytes from a checkout and from an installed wheel."""
    from jinja2 import StrictUndefined, Template

    extras = {name: part_requirements([name]) for name in parts if PARTS[name].libraries}
    values = {
        "version": ergo_runtime.__version__,
        "python": metadata.metadata(_DISTRIBUTION)["Requires-Python"],
        "requirements": core_requirements(),
        "extras": extras | {"prices": [_stated("genai-prices")]},
        "parts": parts,
        "absent": [name for name in PARTS if name not in parts],
    }
    unwanted = [test for name, part in PARTS.items() if name not in parts for test in part.tests]
    with staged(output) as folder:
        copy_runtime(folder / "src" / "ergo_runtime", parts, _FIX_FOR_EXPORT)
        _copy_sources(
            bundled("tests/core"),
            folder / "tests" / "core",
            leave_out=lambda path: any(map(path.match, unwanted)),
        )
        (folder / "tests" / "__init__.py").touch()
        for path in (bundled("templates") / "core").glob("*.jinja"):
            template = Template(
                path.read_text("utf-8"), keep_trailing_newline=True, undefined=StrictUndefined
            )
            (folder / path.stem).write_bytes(template.render(values).encode())


def copy_runtime(destination: Path, parts: Sequence[str], fix: str = _FIX_FOR_APP) -> None:
    """`destination` becomes the package itself: it gets the runtime's `__init__.py`."""
    absent = paths_of(PARTS) - paths_of(parts)
    _copy_sources(_RUNTIME, destination, lambda path: any(map(path.is_relative_to, absent)))
    for path in absent:
        names = [name for name, part in PARTS.items() if path in part.paths]
        text = _STAND_IN.format(
            dots="." * len(Path(path).parts),
            names=" or ".join(map(repr, names)),
            fix=fix.format(name=names[0] if len(names) == 1 else "PART"),
        )
        (destination / path).with_suffix(".py").write_bytes(text.encode())


def add_parts(app: Path, parts: Sequence[str]) -> Path:
    """Put parts in the place of their stand-ins, and touch nothing else. Gives the app's core."""

    core = _core_of(app)
    for path in sorted(paths_of(parts)):
        source, target = _RUNTIME / path, core / path
        stand_in = target.with_suffix(".py")
        if not (stand_in.is_file() and _text_of(stand_in).startswith(_STAND_IN_MARK)):
            continue
        if source.is_file():
            replace_file(target, source.read_bytes(), private=False)
            continue
        if not target.exists():  # or else an interrupted try has left it, whole
            with staged(target) as folder:
                _copy_sources(source, folder)
        stand_in.unlink()
    return core


def core_requirements() -> list[str]:
    return [_stated(library) for library in _CORE_LIBRARIES]


def part_requirements(parts: Sequence[str]) -> list[str]:
    libraries = (library for name in parts for library in PARTS[name].libraries)
    return [_stated(library) for library in dict.fromkeys(libraries)]


def _core_of(app: Path) -> Path:
    found = list(app.glob("src/*/_core/__init__.py"))
    if len(found) != 1:
        cause = "This folder does not hold exactly one src/MODULE/_core."
        raise InputError(cause, "Name the folder of an app that `ergo new` made.", path=app)
    if f'__version__ = "{ergo_runtime.__version__}"' not in _text_of(found[0]):
        raise InputError(
            f"This core is not version {ergo_runtime.__version__}, so the parts may not fit it.",
            "Replace it with src/ergo_runtime from `ergo export-core --with PARTS -output DIR`.",
            path=found[0].parent,
        )
    return found[0].parent


def _text_of(path: Path) -> str:
    return path.read_text("utf-8", "replace")


def _stated(library: str) -> str:
    """With the range that Ergo's own metadata states."""
    from packaging.requirements import Requirement

    stated = map(Requirement, metadata.requires(_DISTRIBUTION) or ())
    requirement = next(each for each in stated if each.name.lower() == library)
    requirement.marker = None
    return str(requirement)


def _copy_sources(
    source: Path, destination: Path, leave_out: Callable[[Path], bool] = lambda _: False
) -> None:
    # Not copytree, which would carry over the modes of a read-only installation.
    for path in source.rglob("*"):
        relative = path.relative_to(source)
        if any(map(_DROPPINGS.fullmatch, relative.parts)) or leave_out(relative):
            continue
        if path.is_file():
            (destination / relative).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, destination / relative)
