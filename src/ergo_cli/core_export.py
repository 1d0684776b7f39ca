"""Exporting the runtime as a project of its own, `ergo-core`."""

import re
import shutil
from importlib import metadata
from pathlib import Path

import ergo_runtime

from .bundled import bundled
from .staging import staged

_DISTRIBUTION = "ergo-agent"
_CORE_EXTRAS = {
    "acp": "agent-client-protocol",
    "bedrock": "botocore",
    "mcp": "mcp",
    "otel": "opentelemetry-api",
    "prices": "genai-prices",
    "vertex": "google-auth",
}
_CORE_LIBRARIES = (
    "aiohttp",
    "jsonschema",
    "msgspec",
    "pathspec",
    "python-frontmatter",
    "pyyaml",
    "tree-sitter",
    "tree-sitter-bash",
)
_DROPPINGS = re.compile(r"__pycache__|\..*|.*(?:\.py[co]|\.orig|\.rej|~)")


def export_core(output: Path) -> None:
    """The same bytes from a checkout and from an installed wheel."""
    from jinja2 import StrictUndefined, Template

    values = {
        "version": ergo_runtime.__version__,
        "python": metadata.metadata(_DISTRIBUTION)["Requires-Python"],
        "requirements": core_requirements(),
        "extras": {extra: _stated(library) for extra, library in _CORE_EXTRAS.items()},
    }
    with staged(output) as folder:
        copy_runtime(folder / "src" / "ergo_runtime")
        _copy_sources(bundled("tests/core"), folder / "tests" / "core")
        (folder / "tests" / "__init__.py").touch()
        for path in (bundled("templates") / "core").glob("*.jinja"):
            template = Template(
                path.read_text("utf-8"), keep_trailing_newline=True, undefined=StrictUndefined
            )
            (folder / path.stem).write_bytes(template.render(values).encode())


def copy_runtime(destination: Path) -> None:
    """`destination` becomes the package itself: it gets the runtime's `__init__.py`."""
    _copy_sources(Path(ergo_runtime.__file__).parent, destination)


def core_requirements() -> list[str]:
    return [_stated(library) for library in _CORE_LIBRARIES]


def _stated(library: str) -> str:
    """With the range that Ergo's own metadata states."""
    from packaging.requirements import Requirement

    stated = map(Requirement, metadata.requires(_DISTRIBUTION) or ())
    requirement = next(each for each in stated if each.name.lower() == library)
    requirement.marker = None
    return str(requirement)


def _copy_sources(source: Path, destination: Path) -> None:
    # Not copytree, which would carry over the modes of a read-only installation.
    for path in source.rglob("*"):
        relative = path.relative_to(source)
        if not any(map(_DROPPINGS.fullmatch, relative.parts)) and path.is_file():
            (destination / relative).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, destination / relative)
