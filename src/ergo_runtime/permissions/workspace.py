"""The folder that a run works in, and the files there that need more care."""

import os
import re
from collections.abc import Sequence
from typing import NamedTuple

from msgspec import Struct

from ..errors import ToolError
from .rules import from_home, relative_to

_SECRET = re.compile(
    r"""(?:^|/)(?:
        \.env(?:\.(?!(?:example|sample|template|dist)$)[^/]*)?$ | \.envrc$ | [^/]+\.env$
      | [^/]+\.(?:pem|key|p12|pfx|jks|keystore|ppk|tfstate|tfstate\.backup)$
      | id_(?:rsa|dsa|ecdsa|ed25519)(?![^/]*\.pub$)[^/.]*$
      | \.(?:netrc|npmrc|pypirc|pgpass|git-credentials)$ | \.?credentials\.json$
      | \.(?:dev\.vars|htpasswd|my\.cnf|s3cfg|vault-token)$
      | \.streamlit/secrets\.toml$ | \.cargo/credentials(?:\.toml)?$ | \.codex/auth\.json$
      | \.claude/settings\.local\.json$
      | \.git/(?:.*/)?config$ | \.docker/config\.json$ | \.config/(?:gh|gcloud)(?:/|$)
      | \.(?:ssh|aws|gnupg|kube|azure)(?:/|$)
    )""",
    re.VERBOSE | re.IGNORECASE | re.DOTALL,
)

MAX_PATH = 4096
"""Linux opens no longer one."""

MARKS_FOLDER = ".ergo-workspace"
"""By which a service knows the workspace on another machine."""

_CONFIGURATION = re.compile(
    r"""(?:^|/)(?:
        \.(?:git|ergo-workspace|pi|claude|agents|opencode|gemini|codex|cursor|github/agents)(?:/|$)
      | (?:\.mcp\.json|AGENTS\.md|CLAUDE\.md)$
    )""",
    re.VERBOSE | re.IGNORECASE,
)

OUTSIDE = "the path leads outside the workspace, which this run may never leave"
_MAX_LOOPS = 8

_PACKAGES = ("/site-packages/", "/dist-packages/", "/node_modules/")


def is_secret_name(path: str) -> bool:
    """The one list of secret files, for reads, searches and prompts alike."""
    return _SECRET.search(path) is not None


def in_package(path: str) -> bool:
    return any(part in path for part in _PACKAGES)


def may_be_trust_store(path: str) -> bool:
    """Secret by its name, but HTTP libraries ship their public certificates in such a file."""
    return path.endswith(".pem") and in_package(path)


class Access(NamedTuple):
    """What the rules for files say of a path that a shell command reads or writes."""

    denial: str = ""
    risk: str = ""
    is_secret: bool = False
    permitted: bool = False
    """By an allow rule."""
    is_program: bool = False
    """It is fit to be read or run, but not to be written."""


class Workspace(Struct, frozen=True):
    """Its paths, and those that its methods take, are absolute with links resolved."""

    root: str
    configuration: Sequence[str] = ()
    """Further folders and files that define agents."""
    private: Sequence[str] = ()
    """Further folders and files that count as secret, such as the host's own state."""
    skills: Sequence[str] = ()
    """The folders of the loaded skills, which may be read wherever they are."""
    home: str = ""
    """What `~` stands for, if not the process's own."""
    inside_only: bool = False
    around: Sequence[str] = ()
    """With `inside_only`, the private folders that hold the workspace, and so its neighbours."""
    ways: frozenset[str] = frozenset()
    """With `inside_only`, the places outside that a path passes on its way to a skill."""

    def spell(self, path: str) -> str:
        """A path as a model wrote it, made absolute, with links left as they are."""
        if "\0" in path:
            raise ToolError("A path can't hold a NUL character.")
        if len(path) > MAX_PATH:
            raise ToolError(f"A path can have at most {MAX_PATH:,} characters.")
        return os.path.join(self.root, from_home(path, self.home))

    def resolve(self, path: str) -> str:
        # At a loop of links `realpath` gives up, and leaves the link in `loop/../link` as it is.
        place = self.spell(path)
        for _ in range(_MAX_LOOPS):
            if (real := os.path.realpath(place)) == place:
                return real
            place = real
        raise ToolError("Its links go round in a loop.", "Name the file itself.", path=path)

    def reaches(self, path: str, *, writing: bool = False) -> bool:
        """Whether a path as a model wrote it stays inside all the way, or reads a skill.

        The answer depends on nothing that is elsewhere: `../other/x/../../mine` tells of no `x`.
        """
        from .paths import link_text, steps

        end = ""
        for end, _ in steps(self.spell(path)):
            leads_here = relative_to(self.root, end) is not None or end in self.ways
            if not (leads_here or self.holds(end) or self.in_skill(end)):
                return False
        is_inside = self.holds(end) or (not writing and self.in_skill(end))
        return is_inside and not link_text(end) and self.resolve(path) == end

    def holds(self, path: str) -> bool:
        return relative_to(path, self.root) is not None

    def shorten(self, path: str) -> str:
        """Relative to the workspace if it is inside."""
        inside = relative_to(path, self.root)
        return path if inside is None else inside or "."

    def in_skill(self, path: str) -> bool:
        return any(relative_to(path, folder) is not None for folder in self.skills)

    def is_secret(self, path: str) -> bool:
        private = _under(path, self.private) and not self.in_skill(path)
        return private or is_secret_name(self.shorten(path))

    def is_configuration(self, path: str) -> bool:
        named = _CONFIGURATION.search(self.shorten(path))
        return bool(named) or _under(path, self.configuration) or self.in_skill(path)


def _under(path: str, places: Sequence[str]) -> bool:
    return any(relative_to(path.lower(), place.lower()) is not None for place in places)
