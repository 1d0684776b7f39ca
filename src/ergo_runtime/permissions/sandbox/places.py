"""What a confined command sees outside the workspace: the system and toolchains, and no more."""

import os
import stat
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress

from ..git import holds_credentials
from ..paths import above, content
from .survey import Survey

# Not all of /opt, where services are deployed with their secrets.
_EVERYWHERE = "/usr /bin /sbin /etc /usr/local/etc /nix/store /opt/conda"
_SYSTEM = {
    "linux": """
        /lib /lib32 /lib64 /libx32 /sys /snap /gnu/store /run/current-system /opt/rh
        /opt/hostedtoolcache /home/linuxbrew/.linuxbrew
    """,
    "darwin": """
        /System/Library /System/Cryptexes /System/Volumes/Preboot/Cryptexes /Library/Apple
        /Library/Developer /Library/Frameworks /Library/Java /Applications/Xcode.app /var/db/dyld
        /var/db/timezone /var/select /var/db/xcode_select_link /opt/homebrew /opt/homebrew/etc
        /opt/local /Library/Preferences/com.apple.dt.Xcode.plist
    """,
}
# Only the parts that hold programs: tokens lie beside them, as in .cargo and .m2.
_IN_HOME = """
    .pyenv .virtualenvs .conda/envs miniconda3 miniforge3 anaconda3 micromamba .local/lib
    .local/pipx/venvs .nvm .volta .fnm .bun/bin .deno/bin .rustup .cargo/bin .cargo/registry
    .cargo/git go/bin go/pkg/mod sdk .rbenv .rvm .asdf .tool-versions .sdkman/candidates
    .m2/repository .ghcup .nix-profile .config/git/ignore .config/git/attributes .gitignore_global
    .local/share/uv/python .local/share/uv/tools .local/share/pipx/venvs .local/share/virtualenvs
    .local/share/mise/installs .local/share/fnm .local/share/pnpm .cache/pypoetry/virtualenvs
    .cache/node/corepack .cache/ms-playwright Library/Python Library/Caches/pypoetry/virtualenvs
"""
_WHOLE = "VIRTUAL_ENV CONDA_PREFIX PYENV_ROOT NVM_DIR GOROOT RUSTUP_HOME JAVA_HOME"
_SEARCHED = "PATH PYTHONPATH LD_LIBRARY_PATH"
_BESIDE_BIN = ("lib", "lib64", "libexec", "include", "pyvenv.cfg")


def home_of(env: Mapping[str, str]) -> str:
    """Empty if there is none."""
    return os.path.normpath(home) if os.path.isabs(home := env.get("HOME", "")) else ""


def listed(env: Mapping[str, str], name: str) -> list[str]:
    return [os.path.normpath(p) for p in env.get(name, "").split(os.pathsep) if os.path.isabs(p)]


def too_wide(env: Mapping[str, str]) -> set[str]:
    """Folders that are never shown whole, whatever names them."""
    home = home_of(env) or "/"
    wide = [home, *above(home), *(os.path.join(home, name) for name in (".local", ".config"))]
    wide += ["/tmp", "/var", "/var/tmp", "/run", "/home", "/Users", *listed(env, "TMPDIR")]
    return set(map(os.path.realpath, wide))


def toolchains(env: Mapping[str, str]) -> list[str]:
    places = [*_EVERYWHERE.split(), *_SYSTEM.get(sys.platform, "").split()]
    for name in (*_WHOLE.split(), *_SEARCHED.split()):
        places += listed(env, name)
    wide = too_wide(env)
    for folder in (*listed(env, "PATH"), os.path.join(sys.base_prefix, "bin")):
        prefix, name = os.path.split(folder)
        if name == "bin":
            personal = os.path.realpath(prefix) in wide  # ~/.local/share holds keyrings
            parts = ("bin", *_BESIDE_BIN, *(() if personal else ("share",)))
            places += (os.path.join(prefix, part) for part in parts)
    for cargo in listed(env, "CARGO_HOME"):
        places += (os.path.join(cargo, part) for part in ("bin", "registry", "git"))
    if home := home_of(env):
        places += (os.path.join(home, part) for part in _IN_HOME.split())
        if not holds_credentials(content(mirrors := os.path.join(home, ".cargo/config.toml"))):
            places.append(mirrors)
    return [
        p for p in dict.fromkeys(places) if os.path.exists(p) and os.path.realpath(p) not in wide
    ]


def secrets_in(place: str, survey: Survey) -> Iterator[str]:
    """Toolchains are too large to walk, so only their top is looked at. /etc is walked whole."""
    settings = os.path.basename(place) == "etc"
    waiting = [place]
    while waiting:
        with suppress(OSError), os.scandir(waiting.pop()) as entries:
            for entry in entries:
                if entry.is_symlink():
                    continue
                is_folder = entry.is_dir()
                guarded = settings and not entry.stat().st_mode & stat.S_IROTH
                if survey.hides(entry.path, is_folder) or (guarded and os.access(entry, os.R_OK)):
                    yield entry.path
                elif settings and is_folder:
                    waiting.append(entry.path)


def host_sockets() -> Iterator[str]:
    """A read-only mount doesn't stop a connection, so those in sight are covered."""
    for row in content("/proc/net/unix", 1 << 26).splitlines():
        if (path := os.fsdecode(row.split(None, 7)[-1])).startswith("/"):
            yield path
