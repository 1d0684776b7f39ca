"""The extensions of one runtime: checking them, and calling their code within its limit."""

import asyncio
import inspect
import math
import os
import re
from collections.abc import Callable, Iterable
from functools import partial
from traceback import extract_tb
from typing import Any, NamedTuple

from msgspec.structs import replace

from ..concurrency import in_thread
from ..engine.routing import Router
from ..errors import InputError, did_you_mean
from ..messages import Text, UserMessage, text_of
from ..providers.catalog import Catalog
from ..providers.model import Model
from ..providers.table import provider_of
from ..text import well_formed
from . import Extension, Scope

# What each hook may answer, besides None.
_ANSWERS = {
    "before_run": ("text", "deny"),
    "before_request": ("deny",),
    "before_call": ("ask", "deny"),
    "after_call": ("text", "deny"),
    "before_compaction": ("text", "deny"),
    "after_compaction": ("text", "deny"),
    "watch": (),
}
_NAME = re.compile(r"[a-z0-9][a-z0-9_.-]{0,63}")
_COMMAND = re.compile(r"\s*/([^\s/]+)(?:\s+(.*))?", re.DOTALL)


class Hook(NamedTuple):
    extension: str
    name: str
    function: Callable[..., Any]
    timeout: float


class Ruling(NamedTuple):
    action: str
    """`ask`, `deny`, `text`, or empty for no objection."""
    text: str = ""


def name_of(extension: Extension) -> str:
    return extension.name or type(extension).__name__


class Extensions:
    def __init__(self, extensions: Iterable[Extension]) -> None:
        self.names: tuple[str, ...] = ()
        self.tools: list[Callable[..., Any]] = []
        self.secrets: list[str] = []
        self.providers: dict[str, Callable[[str], Model]] = {}
        self.commands: dict[str, Hook] = {}
        self.hooks: dict[str, list[Hook]] = {name: [] for name in _ANSWERS}
        for extension in extensions:
            self._add(extension)

    def _add(self, extension: Extension) -> None:
        classes = type(extension).__mro__
        base = next((each for each in classes if "__ergo_extension__" in vars(each)), None)
        if base is None:
            fix = "Give an instance of a subclass of Extension."
            raise InputError(f"{extension!r} is not an extension.", fix)
        name, timeout = name_of(extension), extension.timeout
        if name in self.names:
            raise InputError(f"Two extensions are called '{name}'.", "Give one another `name`.")
        if not (isinstance(timeout, (int, float)) and 0 < timeout < math.inf):
            raise InputError(f"The timeout of '{name}' is {timeout!r}.", "Give seconds above 0.")
        for key in dir(extension):  # a misspelt guard must not pass for none
            if key.startswith(("before_", "after_")) and key not in _ANSWERS:
                fix = f"{did_you_mean(key, _ANSWERS)}The hooks are: {', '.join(_ANSWERS)}."
                raise InputError(f"The extension '{name}' has '{key}', which is no hook.", fix)
        self.names += (name,)
        self.tools += extension.tools
        secrets = extension.secrets
        self.secrets += filter(None, [secrets] if isinstance(secrets, str) else secrets)
        for key, hooks in self.hooks.items():
            function = getattr(extension, key)
            if getattr(function, "__func__", None) is not vars(base)[key]:
                hooks.append(Hook(name, key, function, timeout))
        for key, function in extension.commands.items():
            key = _free_name(name, "command", key.removeprefix("/"), self.commands)
            self.commands[key] = Hook(name, f"/{key}", function, timeout)
        for key, function in extension.providers.items():
            from .models import supplied_model

            key = _free_name(name, "provider", key, self.providers)
            core = base.__module__.rpartition(".")[0]
            self.providers[key] = partial(supplied_model, core, key, function)

    def catalog(self, plain: Callable[[], Catalog]) -> Catalog:
        catalog = plain()
        if taken := [name for name in self.providers if provider_of(name) in catalog.providers]:
            raise InputError(
                f"There is already a provider '{taken[0]}'.", "Rename the extension's."
            )
        catalog.supplied = self.providers
        catalog.providers += self.providers
        catalog.secrets[:] = sorted({*catalog.secrets, *self.secrets}, key=len, reverse=True)
        return catalog

    def command_in(self, prompt: str) -> tuple[Hook, str] | None:
        found = _COMMAND.fullmatch(prompt)
        hook = found and self.commands.get(found[1].lower())
        return (hook, (found[2] or "").strip()) if found and hook else None

    async def expand(self, hook: Hook, arguments: str) -> str:
        cause = f"The command {hook.name} of the extension '{hook.extension}'"
        prompt, error = await _call(hook, arguments)
        if error:
            raise InputError(f"{cause} failed: {type(error).__name__}: {error}")
        if not (isinstance(prompt, str) and prompt.strip()):
            raise InputError(f"{cause} gave no prompt.", "It must return text.")
        return well_formed(prompt)

    async def admit(
        self,
        router: Router,
        message: UserMessage,
        command: tuple[Hook, str] | None,
        session_id: str,
        deps: Any,
    ) -> tuple[Router, UserMessage]:
        """A new run, as the extensions would have it. One that they deny leaves no trace."""
        spec = router.spec
        if command:
            message = UserMessage([Text(await self.expand(*command)), *message.content[1:]])
        scope, parts = Scope(session_id, (spec.agent,), spec.cwd, deps), [spec.context]
        for hook in self.hooks["before_run"]:
            ruling = await consult(hook, scope, text_of(message))
            if ruling.action == "deny":
                raise InputError(f"The run was denied: {ruling.text}.", code="denied")
            parts.append(ruling.text)
        context = "\n\n".join(filter(None, parts))
        spec = replace(spec, context=context, extensions=self.names)
        return replace(router, spec=spec), message


async def consult(hook: Hook, *arguments: object) -> Ruling:
    """A guard's answer. A fault of any kind is a denial."""
    answer, error = await _call(hook, *arguments)
    if error:
        return Ruling("deny", failure(hook, error))
    if answer is None:
        return Ruling("")
    action = "text" if isinstance(answer, str) else getattr(type(answer), "__ergo_action__", None)
    text = answer if action == "text" else getattr(answer, "reason", None)
    if action not in _ANSWERS[hook.name] or not isinstance(text, str):
        return Ruling("deny", f"{_title(hook)} may not return that {type(answer).__name__}")
    if action != "text":
        text = f"{text.rstrip('. ')} (extension '{hook.extension}')"
    return Ruling(action, well_formed(text))


def failure(hook: Hook, error: BaseException) -> str:
    """Without the error's own words, which may quote what the hook was to hold back."""
    if isinstance(error, _Overdue):
        return f"{_title(hook)} took more than {hook.timeout:g} seconds"
    frames = extract_tb(error.__traceback__)
    place = f" at {os.path.basename(frames[-1].filename)}:{frames[-1].lineno}" if frames else ""
    return well_formed(f"{_title(hook)} raised {type(error).__name__}{place}")


class _Overdue(TimeoutError):
    pass


async def _call(hook: Hook, *arguments: object) -> tuple[object, BaseException | None]:
    """In a task of its own, so that one which ignores its cancellation is left behind."""

    async def main() -> tuple[object, BaseException | None]:
        work = partial(hook.function, *arguments)
        try:
            answer = work() if inspect.iscoroutinefunction(work) else await in_thread(work)
            return await answer if inspect.isawaitable(answer) else answer, None
        except BaseException as error:  # `sys.exit` in a task would stop every run
            return None, error

    task = asyncio.create_task(main())
    try:
        await asyncio.wait((task,), timeout=hook.timeout)
    finally:
        overdue = task.cancel()
    return (None, _Overdue(f"it took over {hook.timeout:g} seconds")) if overdue else task.result()


def _title(hook: Hook) -> str:
    return f"{hook.name} of the extension '{hook.extension}'"


def _free_name(extension: str, kind: str, name: str, taken: Iterable[str]) -> str:
    cause = f"The extension '{extension}' can't add the {kind} '{name}'."
    if not _NAME.fullmatch(key := name.lower()):
        raise InputError(cause, "Use up to 64 ASCII letters, digits, '.', '_' and '-'.")
    if key in taken:
        raise InputError(cause, "Another has that name: rename one.")
    return key
