"""`ergo package`"""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from msgspec import to_builtins

from ergo_runtime.errors import InputError

from ..output import JsonOption, note, say, say_json
from ..packaging.build import DEFAULT_VERSION, Package, build_package
from ..progress import working
from ..tree_view import delegation_lines
from . import values

if TYPE_CHECKING:
    from ..syncing.plugin import Plugin


def _option(name: str, metavar: str, help: str, choices: values.Completer | None = None) -> Any:
    return typer.Option(f"-{name}", f"--{name}", metavar=metavar, help=help, autocompletion=choices)


def package_command(
    agent: Annotated[
        str | None, _option("agent", "NAME", "The entry agent.", values.agents)
    ] = None,
    graph: Annotated[
        str | None,
        _option("graph", "NAME|FILE", "A graph to package, in place of an agent.", values.graphs),
    ] = None,
    root: Annotated[
        Path | None,
        _option("root", "DIR", "Where it is. By default the project, else the default suite."),
    ] = None,
    output: Annotated[
        Path | None, _option("output", "DIR", "The folder to create. By default dist/NAME.")
    ] = None,
    name: Annotated[
        str | None, _option("name", "NAME", "The package's npm name. By default the agent's.")
    ] = None,
    version: Annotated[str, _option("version", "VERSION", "Strict semver.")] = DEFAULT_VERSION,
    license: Annotated[
        str | None, _option("license", "ID", "Such as MIT. By default the root's LICENSE file.")
    ] = None,
    archive: Annotated[
        bool, typer.Option("-archive", "--archive", help="Also write a tarball for npm beside it.")
    ] = False,
    format: Annotated[
        str,
        _option(
            "format", "FORMAT", "ergo or claude-plugin.", values.one_of("ergo", "claude-plugin")
        ),
    ] = "ergo",
    as_json: JsonOption = False,
) -> None:
    """Build an agent or a graph, and every agent that it can call, into a verifiable package.

    Example: `ergo package --agent reviewer --version 1.0.0 --archive`
    """
    entry = agent or graph
    if not entry or (agent and graph):
        raise InputError("A package has one entry.", "Give either --agent NAME or --graph NAME.")
    if format.lower() == "claude-plugin":
        if graph:
            raise InputError("A plugin can't hold a graph.", "Leave out --format.")
        if archive:
            raise InputError("A plugin is a folder, not an archive.", "Leave out --archive.")
        from ..syncing.plugin import build_plugin

        with working(f"Packaging {entry}"):
            plugin = build_plugin(entry, root, output, name=name, version=version, license=license)
        _report_plugin(plugin, as_json)
        return
    if format.lower() != "ergo":
        raise InputError(f"'{format}' is not a package format.", "Use ergo or claude-plugin.")
    with working(f"Packaging {entry}"):
        package = build_package(
            entry,
            root,
            output,
            name=name,
            version=version,
            license=license,
            archive=archive,
            is_graph=bool(graph),
        )
    for warning in package.warnings:
        note(f"warning: {warning}")
    if as_json:
        say_json(_report(package))
    else:
        say("\n".join(_summary(package)))


def _report_plugin(plugin: "Plugin", as_json: bool) -> None:
    from ..syncing.report import remark_lines, remarks_json

    for warning in (*plugin.warnings, *remark_lines(plugin.remarks)):
        note(f"warning: {warning}")
    if as_json:
        facts = {"path": plugin.path.absolute(), "files": plugin.files}
        losses = {"notes": remarks_json(plugin.remarks), "warnings": plugin.warnings}
        say_json({**plugin.manifest, **facts, **losses})
    else:
        name, version = plugin.manifest["name"], plugin.manifest["version"]
        say(f"Built the plugin {name}@{version} in {plugin.path}")
        say(f"Try it: claude --plugin-dir {shlex.quote(str(plugin.path))}")


def _report(package: Package) -> dict[str, object]:
    manifest, team = package.manifest, package.team
    members = team.members[: team.entry] if manifest.ergo.entry_graph else team.members
    return {
        "name": manifest.name,
        "version": manifest.version,
        "license": manifest.license,
        "path": package.path.absolute(),
        "archive": package.archive and package.archive.absolute(),
        **{key: value for key, value in to_builtins(manifest.ergo).items() if key != "integrity"},
        "delegates": {m.profile.name: list(m.delegates) for m in members},
        "graphs": package.graphs,
        "fromDefaultSuite": package.from_suite,
        "warnings": package.warnings,
    }


def _summary(package: Package) -> list[str]:
    manifest = package.manifest
    tree = delegation_lines(package.team)
    if manifest.ergo.entry_graph:
        tree[0] = f"{manifest.ergo.entry_graph} (graph)"
    facts = {
        "Graphs": package.graphs,
        "From the default suite": package.from_suite,
        "Required tools": manifest.ergo.required_tools,
        "Optional tools": manifest.ergo.offered_tools,
        "Archive": [str(package.archive)] if package.archive else [],
    }
    return [
        f"Built and validated {manifest.name}@{manifest.version} in {package.path}",
        "",
        *tree,
        "",
        *(f"{label}: {', '.join(values)}" for label, values in facts.items() if values),
        f'Run it: ergo run --root {shlex.quote(str(package.path))} "..."',
    ]
