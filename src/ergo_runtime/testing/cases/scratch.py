"""The place that a case runs in, and the way between its paths and ones that hold anywhere."""

import os
import re
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import chdir, contextmanager
from pathlib import Path
from typing import Any

from ...text import REDACTED
from ...tools.environment import child_environment

_PLACEHOLDER = re.compile(r"<ergo:([\w-]+)>")
_SAVED_OUTPUT = re.compile(r"ergo-output-\w+\.log")


class Scratch:
    def __init__(self, folder: Path, places: Mapping[str, str], secrets: Sequence[str]) -> None:
        self.folder, self.workspace, self.home = folder, folder / "workspace", folder / "home"
        self.session = ""
        self._secrets = secrets
        own = {"workspace": self.workspace, "home": self.home, "scratch": folder}
        self._values = {**places, **{name: str(path) for name, path in own.items()}}
        # The real home reads as the scratch one, but nothing is ever sent back to it.
        names = {path: name for name, path in (*places.items(), *self._values.items())}
        names |= {os.path.realpath(path): name for path, name in names.items()}
        self._names = sorted(names.items(), key=lambda item: -len(item[0]))

    def portable(self, value: Any) -> Any:
        """A JSON value with no key in it, and no path or id of this machine or run."""
        return _each_text(value, self._portable)

    def local(self, value: Any) -> Any:
        """The reverse, but for keys."""

        def restore(text: str) -> str:
            return _PLACEHOLDER.sub(lambda found: self._values.get(found[1], found[0]), text)

        return _each_text(value, restore)

    def _portable(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, REDACTED)
        for path, name in self._names:
            if path in text and path != "/":
                text = _replace_path(text, path, f"<ergo:{name}>")
        if saved := _SAVED_OUTPUT.findall(text):
            self._values["saved-output"] = saved[-1]
            text = _SAVED_OUTPUT.sub("<ergo:saved-output>", text)
        return text.replace(self.session, "<ergo:session>") if self.session else text


def _replace_path(text: str, path: str, placeholder: str) -> str:
    """A short path such as /app may be part of another, as in src/app or /apple."""
    short = path.count("/") == 1

    def replace(found: re.Match[str]) -> str:
        before, after = text[found.start() - 1 : found.start()], text[found.end() : found.end() + 1]
        return found[0] if short and (before.isalnum() or after.isalnum()) else placeholder

    return re.sub(re.escape(path), replace, text)


def _each_text(value: Any, change: Callable[[str], str]) -> Any:
    if isinstance(value, str):
        return change(value)
    if isinstance(value, dict):
        return {change(key): _each_text(item, change) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [_each_text(item, change) for item in value]
    return value


@contextmanager
def scratch_space(places: Mapping[str, str], secrets: Sequence[str]) -> Iterator[Scratch]:
    """The process works in it meanwhile, since Python tools take relative paths from there."""
    with tempfile.TemporaryDirectory(prefix="ergo-test-") as folder:
        scratch = Scratch(Path(os.path.realpath(folder)), places, secrets)
        scratch.workspace.mkdir()
        scratch.home.mkdir()
        with chdir(scratch.workspace):
            yield scratch


def bare_environment(home: str | os.PathLike[str], pass_env: Sequence[str]) -> dict[str, str]:
    """What child processes get anyway, but with nothing that leads to the user's files."""
    env = child_environment(os.environ, pass_env)
    return {k: v for k, v in env.items() if not k.startswith("XDG_")} | {"HOME": str(home)}


@contextmanager
def environment(env: Mapping[str, str]) -> Iterator[None]:
    """For Python tools, which run in this process."""
    before = dict(os.environ)

    def become(wanted: Mapping[str, str], now: Mapping[str, str]) -> None:
        for name in now.keys() - wanted.keys():
            del os.environ[name]
        os.environ.update({name: text for name, text in wanted.items() if now.get(name) != text})

    become(env, before)
    try:
        yield
    finally:
        become(before, dict(os.environ))
