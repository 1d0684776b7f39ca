"""A package's `package.json`: its identity, its tool contract and its hashes."""

import base64
import hashlib
import re
from collections.abc import Collection, Iterable
from functools import partial
from pathlib import Path

import msgspec
from semver import Version

from ergo_runtime.errors import InputError
from ergo_runtime.resources.header import read_text
from ergo_runtime.resources.layout import MAX_MANIFEST_BYTES
from ergo_runtime.resources.profile import Profile

MANIFEST = "package.json"
FORMAT_VERSION = 1
NOTHING = "none"
"""Stands for an empty list of tools, which a Go host would read as its default tools."""

_NPM_NAME = re.compile(r"(?:@[a-z0-9][a-z0-9._-]*/)?[a-z0-9][a-z0-9._-]*")
# npm takes no new package with the name of one of Node's own modules.
_RESERVED = re.compile(
    "node_modules|favicon\\.ico|assert|async_hooks|buffer|child_process|cluster|console|constants"
    "|crypto|dgram|diagnostics_channel|dns|domain|events|fs|http|http2|https|inspector|module|net"
    "|os|path|perf_hooks|process|punycode|querystring|readline|repl|stream|string_decoder|sys"
    "|timers|tls|trace_events|tty|url|util|v8|vm|wasi|worker_threads|zlib"
)


class Contract(msgspec.Struct, rename="camel", kw_only=True):
    """The `ergo` section. The Go edition writes neither `formatVersion` nor `integrity`."""

    format_version: int = FORMAT_VERSION
    entry_agent: str
    entry_graph: str | msgspec.UnsetType = msgspec.UNSET
    """A host that knows nothing of graphs starts `entry_agent`, the agent of its first node."""
    agent_dependencies: list[str] = []
    required_agents: list[str] | msgspec.UnsetType = msgspec.UNSET
    """External ones, for the host to supply."""
    required_tools: list[str] = []
    optional_tools: list[str] = []
    integrity: dict[str, str] | None = None

    @property
    def offered_tools(self) -> list[str]:
        """The optional tools that are real."""
        return [name for name in self.optional_tools if name != NOTHING]


class Manifest(msgspec.Struct, kw_only=True):
    name: str
    version: str
    description: str = ""
    license: str = "UNLICENSED"
    keywords: list[str] = []
    files: list[str] | None = None
    pi: dict[str, object] = {}
    ergo: Contract

    def encode(self) -> bytes:
        return msgspec.json.format(msgspec.json.encode(self)) + b"\n"


def read_manifest(path: Path) -> Manifest:
    fix = "Build the package again."
    if not path.is_file():
        raise InputError("The manifest is missing.", fix, path=path)
    try:
        manifest = msgspec.json.decode(read_text(path, MAX_MANIFEST_BYTES), type=Manifest)
    except (msgspec.DecodeError, RecursionError) as error:
        raise InputError(f"It is not a package's manifest: {error}.", fix, path=path) from None
    if manifest.ergo.format_version != FORMAT_VERSION:
        cause = f"The package has format {manifest.ergo.format_version}, which is unknown."
        raise InputError(cause, "Upgrade Ergo.", path=path)
    check_name(manifest.name, path)
    check_version(manifest.version, path)
    return manifest


def contract_of(entry: str, profiles: Collection[Profile]) -> Contract:
    required = {name for profile in profiles for name in profile.tools}
    every = {name for profile in profiles for name in profile.all_tools or (NOTHING,)}
    return Contract(
        entry_agent=entry,
        agent_dependencies=sorted(profile.name for profile in profiles if profile.name != entry),
        required_agents=sorted({name for p in profiles for name in p.external_delegates})
        or msgspec.UNSET,
        required_tools=sorted(required),
        optional_tools=sorted(every - required),
    )


def digest(chunks: Iterable[bytes]) -> str:
    """In the Subresource Integrity form, as npm writes hashes."""
    sha256 = hashlib.sha256()
    for chunk in chunks:
        sha256.update(chunk)
    return f"sha256-{base64.b64encode(sha256.digest()).decode()}"


def file_digest(path: str | Path) -> str:
    with open(path, "rb", buffering=0) as file:
        return digest(iter(partial(file.read, 1 << 16), b""))


def npm_name(agent: str) -> str:
    """The nearest name to an agent's that npm takes."""
    name = agent.lower().lstrip("_.-") or "agent"
    return f"{name}-agent" if _RESERVED.fullmatch(name) else name


def tarball_stem(name: str) -> str:
    """What `npm pack` puts before the version."""
    return f"{name.lstrip('@').replace('/', '-')}-"


def check_name(name: str, path: Path | None = None) -> None:
    if _RESERVED.fullmatch(name):
        raise InputError(f"npm reserves the name '{name}'.", f"Try {npm_name(name)}.", path=path)
    if len(name) > 214 or not _NPM_NAME.fullmatch(name):
        raise InputError(
            f"'{name}' is not a valid npm package name.",
            "Use up to 214 small letters, digits, '.', '_' and '-', as in my-agent or @team/agent.",
            path=path,
        )


def check_version(version: str, path: Path | None = None) -> None:
    """The limits on length and size are npm's."""
    valid = len(version) <= 256 and version.isascii() and Version.is_valid(version)
    if not valid or max(Version.parse(version).to_tuple()[:3]) >= 2**53:
        raise InputError(
            f"The version '{version}' is not strict semver.",
            "Write MAJOR.MINOR.PATCH, as in 1.0.0 or 1.0.0-beta.1.",
            path=path,
        )


def check_license(license: str) -> None:
    if not license.strip() or not license.isprintable():
        fix = "Give an SPDX expression such as MIT, or leave -license out."
        raise InputError(f"{license!r} is not a licence.", fix)
