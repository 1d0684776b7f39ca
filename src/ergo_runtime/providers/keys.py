"""The keys that a catalog knows: given, in the environment, or written in models.json."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from ..errors import InputError
from ..text import printable
from .config import ModelConfig
from .endpoint import SHORTEST_SECRET
from .table import OTHER_SECRETS, PROVIDERS

OWN_KEY = "ERGO_API_KEY"
_COMMAND_SECONDS = 10
_REFERENCE = re.compile(r"\$(?:([$!])|\{([A-Za-z_]\w*)\}|([A-Za-z_]\w*))", re.ASCII)
_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
# Blanking "application/json" out of every file that an agent reads would protect nothing.
_PUBLIC_HEADER = re.compile(r"accept|content-type|user-agent|.*(referer|title|beta|version)", re.I)


@dataclass(frozen=True, slots=True)
class Key:
    source: str
    """Where the user would look for it."""
    value: str = field(repr=False)


class Keys:
    def __init__(self, env: Mapping[str, str], api_key: str | None, config: ModelConfig) -> None:
        self._env, self._config = env, config
        self._outputs: dict[str, str] = {}
        given = (api_key or "").strip()
        self.given = Key("api_key", given) if given else None
        self.secrets: list[str] = []
        """Longest first. It grows as commands give their keys."""
        variables = [name for provider in PROVIDERS.values() for name in provider.key_variables]
        self._keep(given, *(env.get(name, "") for name in (OWN_KEY, *variables, *OTHER_SECRETS)))
        for written in _written_secrets(config):
            if not written.startswith("!"):
                parts = [env.get(name, "") for name in _variables(written)]
                self._keep(*parts, "" if self._unset(written) else self._expand(written))
                if "$$" in written or "$!" in written:  # as a reader of the file would see it
                    self._keep(written)

    def first_set(self, *variables: str) -> Key | None:
        keys = (Key(name, self._env.get(name, "").strip()) for name in variables)
        return next((key for key in keys if key.value), None)

    def _unset(self, written: str) -> str | None:
        """A variable that a value of models.json needs, and that isn't set."""
        return next((name for name in _variables(written) if not self.first_set(name)), None)

    def require(self, written: str, what: str) -> None:
        if variable := self._unset(written):
            # A literal key with a $ in it would pass its own tail off as the name.
            name = variable if variable.isupper() else "a variable"
            fix = "Set it, or write $$ for a dollar sign."
            raise InputError(f"{what} needs {name}, which is not set.", fix, path=self._config.path)

    def resolve(self, written: str, what: str) -> str:
        """A value of models.json: text with $VARIABLES in it, or a !command, which runs once."""
        self.require(written, what)
        if not written.startswith("!"):
            return self._expand(written)
        if written not in self._outputs:
            self._outputs[written] = self._run(written[1:], what)
            self._keep(self._outputs[written])
        return self._outputs[written]

    def headers(self, written: Mapping[str, str], provider: str) -> dict[str, str]:
        headers = {}
        for name, value in written.items():
            if not _HEADER_NAME.fullmatch(name):
                cause = f"A header of '{provider}' has a name that HTTP doesn't allow."
                raise InputError(cause, 'Write it like "X-Name": "value".', path=self._config.path)
            what = f"The header {name} of '{provider}'"
            headers[name] = sendable(self.resolve(value, what), what)
        return headers

    def _expand(self, written: str) -> str:
        return _REFERENCE.sub(lambda m: m[1] or self._env[m[2] or m[3]].strip(), written).strip()

    def _run(self, command: str, what: str) -> str:
        import subprocess

        path = self._config.path
        try:
            done = subprocess.run(
                command,
                shell=True,
                cwd=path.parent if path else None,  # a project must not supply the program
                env={k: v for k, v in self._env.items() if v.strip() not in self.secrets},
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=_COMMAND_SECONDS,
            )
            output = done.stdout.decode(errors="replace").strip()
            if output and not done.returncode:
                return output
            outcome = f"exited with {done.returncode}" if done.returncode else "printed nothing"
        except subprocess.TimeoutExpired:
            outcome = f"took more than {_COMMAND_SECONDS} s"
        except (OSError, ValueError):
            outcome = "could not be started"
        cause = f"{what} comes from a command, which {outcome}."
        raise InputError(cause, "Run the command yourself to see why.", path=path)

    def _keep(self, *values: str) -> None:
        bare = (value.strip().removeprefix("Bearer ").removeprefix("Basic ") for value in values)
        secrets = {*self.secrets, *(value for value in bare if len(value) >= SHORTEST_SECRET)}
        self.secrets[:] = sorted(secrets, key=len, reverse=True)


def sendable(value: str, what: str) -> str:
    if not (value.isascii() and value.isprintable()):
        cause = f"{printable(what)} has a line break or a character that is not ASCII."
        raise InputError(cause, "Copy it again.")
    return value


def _variables(written: str) -> list[str]:
    found = [] if written.startswith("!") else _REFERENCE.findall(written)
    return [braced or bare for escape, braced, bare in found if not escape]


def _written_secrets(config: ModelConfig) -> Iterator[str]:
    for entry in config.providers.values():
        yield entry.api_key or ""
        for part in (entry, *entry.models, *entry.model_overrides.values()):
            yield from (v for name, v in part.headers.items() if not _PUBLIC_HEADER.fullmatch(name))
