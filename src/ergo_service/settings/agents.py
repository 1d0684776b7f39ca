"""The external agents in settings.json."""

import shlex
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from importlib import import_module
from typing import Any

from ergo_agent.external_agents import KEYS, agent_of
from ergo_agent.host import Host
from ergo_agent.settings import options_of, read_settings
from ergo_runtime.concurrency import in_thread
from ergo_runtime.errors import InputError
from ergo_runtime.integrations.acp.config import ExternalAgent, ExternalRoot
from ergo_runtime.resources.profile import name_key
from ergo_runtime.resources.team import find_profile
from ergo_runtime.text import excerpt
from ergo_runtime.tools.environment import child_environment
from ergo_runtime.written_keys import keys_among, masked, secrets_among

from ..errors import NotFound
from .secrets import (
    Line,
    Values,
    Words,
    as_object,
    as_words,
    as_written,
    check_program,
    require_local,
    scrubbed,
    unmasked,
    with_values,
)
from .sections import Form, Section, put, read_settings_file, revision_of
from .shown import AgentInfo, Named, Trial


class AgentForm(Form):
    command: Line | None = None
    args: Words | None = None
    env: Values | None = None
    workspace_root: Line | None = None
    description: Line | None = None
    auth_method: Line | None = None


def section(host: Host) -> Section:
    keys = ("ergo", "externalAgents")
    return Section("external agent", host.home.settings, read_settings_file, keys)


def listed(host: Host, local: bool) -> Iterator[AgentInfo]:
    files = {host.home.settings: section(host).entries()}
    with suppress(InputError):  # loading says what is wrong with the project's
        project = host.project.settings
        files = {project: read_settings(project).external_agents} | files
    for path, entries in files.items():
        own = path == host.home.settings
        locked = (None if local else "It starts a program.") if own else "It is the project's."
        for name, written in entries.items():
            entry = as_object(written)
            command, *args = masked(_words(entry))
            yield AgentInfo(
                name=name,
                source=str(path),
                revision=revision_of(written) if own else None,
                locked=locked,
                fault=_fault(host, name, str(path)),
                command=command,
                args=args,
                env=list(as_object(entry.get("env"))),
                workspace_root=str(entry.get("workspaceRoot") or ""),
                description=str(entry.get("description") or ""),
                auth_method=str(entry.get("authMethod") or ""),
            )


def save(host: Host, name: str, form: AgentForm, local: bool) -> None:
    revise = partial(_revised, host, name, form, local)
    section(host).change(name, form.revision, revise, lambda entry: entry.get("env"))


def remove(host: Host, name: str, revision: str, local: bool) -> None:
    require_local(local, "An external agent")
    section(host).change(name, revision, lambda _: None)


def remember_method(host: Host, name: str, method: str) -> None:
    """Its process lasts for one prompt, so each run may have to sign in again."""
    name, entry = section(host).find(name)
    in_force = find_profile(name, host.roots)[1].path == f"{host.home.settings}#{name}"
    if in_force and entry.get("authMethod") != method:
        section(host).change(name, revision_of(entry), lambda old: old | {"authMethod": method})


async def trial(
    host: Host, name: str, draft: AgentForm | None, local: bool, sign_in_by: str | None = None
) -> Trial:
    """Starts the agent as it is in force, or as it would be with the `draft` saved."""

    def drafted() -> tuple[ExternalAgent, dict[str, str]]:
        import_module("ergo_runtime.integrations.acp.greeting")  # slow, with the SDK
        passed = child_environment(host.env, options_of(host.layers()).pass_env)
        if draft:
            written = _revised(host, name, draft, local, section(host).find(name)[1])
            return _agent(host, written), passed
        root, profile = find_profile(name, host.roots)
        if profile.path not in root.external:
            raise NotFound("external agent", name)
        if not root.trusted:
            raise InputError(f"'{name}' is in a project that is not trusted.", "Run `ergo trust`.")
        return root.external[profile.path], passed

    agent, passed = await in_thread(drafted)
    from ergo_runtime.integrations.acp.greeting import greet
    from ergo_runtime.integrations.acp.pipes import Fault

    own, keys = agent.environment(host.env)
    root = str(host.project.folder / agent.workspace_root)
    try:
        found = await greet(agent, root, passed | own, sign_in_by)
    except Fault as fault:
        secrets = [*own.values(), *keys, *secrets_among(agent.args)]
        return Trial(False, excerpt(scrubbed(f"The agent {fault}", secrets), 3000))
    methods = [Named(key, label) for key, label in found.ways.items()]
    if found.needs_sign_in:
        fix = "" if methods else " Sign in with its own command, then try again."
        return Trial(False, f"It starts, but asks for a sign-in.{fix}", methods, needs_sign_in=True)
    return Trial(True, "Signed in." if sign_in_by else "It starts, and opens a session.", methods)


def _revised(
    host: Host, name: str, form: AgentForm, local: bool, old: dict[str, Any]
) -> dict[str, Any]:
    require_local(local, "An external agent")
    stored, new = _words(old), dict(old)
    command, *args = masked(stored)
    typed = [(form.command or command).strip(), *(args if form.args is None else form.args)]
    words = unmasked(typed, stored)
    if set(keys_among(words)) - set(keys_among(stored)):
        cause = "An argument looks like a key, and other programs can see a command line."
        raise InputError(cause, "Give the key in its environment.")
    env, kept = with_values(old.get("env"), form.env, partial(as_written, local=local))
    new["command"] = words[0]
    put(new, {"args": None if words[1:] == stored[1:] else words[1:], "env": env})
    put(new, {"workspaceRoot": form.workspace_root, "description": form.description})
    put(new, {"authMethod": form.auth_method})
    check_program(old, new, kept + ["the hidden arguments"] * (typed != words))
    ExternalRoot({name: _agent(host, new)})
    return new


def _agent(host: Host, written: dict[str, Any]) -> ExternalAgent:
    known = {key: value for key, value in written.items() if key in KEYS}
    return agent_of(known, host.home.folder, host.env.get("HOME", ""))


def _words(entry: dict[str, Any]) -> list[str]:
    args = written = entry.get("args")
    if isinstance(written, str):
        try:
            args = shlex.split(written)
        except ValueError:  # its fault is shown
            args = written.split()
    return [str(entry.get("command") or ""), *as_words(args)]


def _fault(host: Host, name: str, source: str) -> str | None:
    for root in host.external:
        if isinstance(root, ExternalRoot) and root.source == source:
            if not root.trusted:
                return "The project is not trusted. Read it, then run `ergo trust`."
            if fault := root.agents.unusable.get(name_key(name)):
                return str(fault)
    try:
        first = find_profile(name, host.roots)[1].path
    except InputError as error:
        return str(error)
    return None if first == f"{source}#{name}" else f"It gives way to {first}."
