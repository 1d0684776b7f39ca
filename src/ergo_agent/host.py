"""Everything that is visible from one working folder, and a runtime on top of it."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ergo_runtime.errors import InputError
from ergo_runtime.resources.header import read_text
from ergo_runtime.resources.profile import Profile
from ergo_runtime.resources.root import Root
from ergo_runtime.resources.skills import require_markdown
from ergo_runtime.resources.team import find_profile

from . import SUITE
from .collection import open_root
from .denials import standing_denials
from .external_agents import external_roots
from .home import Home
from .indexed_root import IndexedRoot
from .installed import installed_roots
from .project import HARNESS_FOLDERS, Declaration, Project, find_project
from .settings import Settings, from_environment, model_of, read_settings
from .trust import TrustStore

if TYPE_CHECKING:
    from ergo_runtime.providers.config import ModelConfig
    from ergo_runtime.runtime import Runtime

    from .mcp_setup.servers import McpSetup

DEFAULT_AGENT = "chief-agent"
TRUST_ADVICE = "Read it, then run `ergo trust`, or add --trust for one command."


class Host:
    """Naming a `root` is consent to load that root. The project in `cwd` needs trust."""

    def __init__(
        self,
        cwd: str | os.PathLike[str] | None = None,
        root: str | os.PathLike[str] | None = None,
        *,
        trust: bool = False,
        env: Mapping[str, str] | None = None,
        caches: bool = True,
    ) -> None:
        self.env = os.environ if env is None else env
        self.home = Home(self.env)
        self._open = partial(IndexedRoot, self.home.index) if caches else Root
        self.root = None if root is None else self._open(root, open_root(root).layout)
        self.notices: list[str] = []
        """What the user should be told was left out."""
        self.chosen: str | None = None
        """Says which model `runtime` took and why, if the user named none."""
        folder = Path(cwd or ".").resolve()
        if not folder.is_dir():
            cause = "The working folder is not there."
            raise InputError(cause, "Restore it, or name another.", path=folder)
        try:
            self.project = find_project(folder)
            self.standing = (
                "trusted" if trust else TrustStore(self.home.trust).standing(self.project)
            )
            self.project_roots: list[Root] = [
                self._open(path, layout, trusted=self.trusted, skip=self.project.synced)
                for path, layout in self.project.layouts
            ]
        except InputError as fault:
            if trust:
                raise
            # An agent may be just what is needed to mend it.
            self.project, self.standing = Project(folder, Declaration()), "untrusted"
            self.project_roots = []
            self.notices.append(f"Skipped the project. {fault}")

    @property
    def trusted(self) -> bool:
        return self.standing == "trusted"

    @cached_property
    def roots(self) -> list[Root]:
        """In the order in which a name resolves."""
        explicit = [self.root] if self.root else []
        named = [root.path.resolve() for root in explicit]
        project = [root for root in self.project_roots if root.path.resolve() not in named]
        user = [
            self._open(self.home.folder, HARNESS_FOLDERS[".pi"]),
            Root(self.home.shared, HARNESS_FOLDERS[".agents"]),
        ]
        return [*explicit, *project, *user, *self.external, *self.installed, Root(SUITE)]

    @cached_property
    def external(self) -> list[Root]:
        """The external agents: the project's, then the user's."""
        project, home = self.project, self.env.get("HOME", "")
        return [
            *external_roots(project.settings, project.folder, home, trusted=self.trusted),
            *external_roots(self.home.settings, self.home.folder, home),
        ]

    @cached_property
    def installed(self) -> list[Root]:
        return installed_roots(self.home, self.project, trusted=self.trusted, notices=self.notices)

    @property
    def warnings(self) -> list[str]:
        """For the user to read before a run: all that was left out."""
        with suppress(InputError):  # a run says what is wrong with its settings
            _ = self._denials
        _ = self.installed  # looking for either may add notices
        servers = self.mcp.warnings if self.has_mcp_files else []
        return [*self.notices, *servers, *filter(None, [self._skipped])]

    @property
    def has_mcp_files(self) -> bool:
        return any(map(os.path.lexists, (self.home.mcp, *self.project.mcp_files)))

    @cached_property
    def mcp(self) -> "McpSetup":
        from .mcp_setup.servers import McpSetup

        return McpSetup(self.home, self.project, self.env, trusted=self.trusted)

    @property
    def _skipped(self) -> str | None:
        """Says what the project has that isn't in force."""
        covered = self.root.path.resolve() if self.root else None
        names = [] if self.trusted else self.project.names_to_load(besides=covered)
        why = "has changed since you trusted it" if self.standing == "lapsed" else "is not trusted"
        return f"Skipped {', '.join(names)}: this project {why}. {TRUST_ADVICE}" if names else None

    def entry_agent(self) -> str:
        """The agent to run when none is named."""
        own = self.project.root if self.trusted else None
        root = self.root or (self.project_roots[0] if own else None)
        is_the_projects = not self.root or (own and own.resolve() == self.root.path.resolve())
        if self.trusted and is_the_projects and self.project.declared.agent:
            return self.project.declared.agent
        if root is None:
            return DEFAULT_AGENT
        if root.entry:
            return root.entry
        if root.faults:
            raise root.faults[0]
        names = [profile.name for profile in root.profiles]
        if len(names) != 1:
            fix = (
                f"Choose one with -a: {', '.join(names)}."
                if names
                else "Add agents/NAME.md, with frontmatter."
            )
            raise InputError(
                f"It has {len(names)} agents and declares no entry.", fix, path=root.path
            )
        return names[0]

    @cached_property
    def models(self) -> "ModelConfig":
        """Only the user's: a project's could run commands, and send keys elsewhere."""
        from ergo_runtime.providers.config import ModelConfig

        path, cache = self.home.models, self.home.model_cache
        return ModelConfig.read(path, cache=cache) if path.exists() else ModelConfig(cache=cache)

    def layers(
        self, flags: Settings | None = None, remembered: Settings | None = None
    ) -> list[Settings]:
        """Settings come from flags, the environment, a session, the project, then the user."""
        given = [flags or Settings(), *from_environment(self.env), remembered or Settings()]
        return [*given, *self.stored.values(), self._denials]

    @cached_property
    def stored(self) -> dict[Path, Settings]:
        stored = {}
        if self.trusted:
            project = self.project
            stored[project.settings] = read_settings(project.settings)
            stored[project.folder / "pyproject.toml"] = Settings(model=project.declared.model)
        return stored | {self.home.settings: read_settings(self.home.settings)}

    def model(
        self, layers: Sequence[Settings], agent: str | Profile | None = None, *, keyed: bool = False
    ) -> tuple[str | None, str | None]:
        """The run's model and address. `keyed` says that the caller has a key of its own."""
        model, base_url = model_of(layers)
        deciding = next((layer for layer in layers if layer.model is not None), None)
        source = next((path for path, layer in self.stored.items() if layer is deciding), None)
        self.chosen = f"Using {model}: it is set in {source}." if model and source else None
        if isinstance(agent, str) and (source or not model):
            agent = find_profile(agent, self.roots)[1]
        own = isinstance(agent, Profile) and (agent.external or agent.route(None))
        if own and (source or not model):
            self.chosen = None  # the agent names its own
        elif not model:
            from ergo_runtime.providers.catalog import Catalog

            from .choosing import choose

            # An address or key with no provider named is not handed to one that we guess.
            by_key = not (base_url or keyed or self.env.get("ERGO_API_KEY", "").strip())
            files = [path for path in self.stored if path.suffix == ".json"]
            if choice := choose(Catalog(self.env, config=self.models), files, by_key=by_key):
                model, self.chosen = choice.model, str(choice)
        return model, base_url

    def runtime(
        self,
        flags: Settings | None = None,
        remembered: Settings | None = None,
        *,
        agent: str | Profile | None = None,
        tools: Iterable[Callable[..., Any]] = (),
        **overrides: Any,
    ) -> "Runtime":
        """`agent` is the one that will be started, in case it names its own model."""
        from .assembly import assemble  # commands that run nothing don't pay for it

        return assemble(self, self.layers(flags, remembered), agent, list(tools), overrides)

    @cached_property
    def _denials(self) -> Settings:
        rules = standing_denials(self.home, self.project.folder, self.notices, trusted=self.trusted)
        return Settings(deny=rules)


def instructions_text(instructions: Sequence[Path]) -> str:
    for path in instructions:
        require_markdown(path)
    return "\n\n".join(
        f"## Instructions from {path}\n\n{read_text(path).strip()}" for path in instructions
    )


def default_runtime(
    *,
    cwd: str | os.PathLike[str] | None = None,
    root: str | os.PathLike[str] | None = None,
    trust: bool = False,
    model: Any = None,
    base_url: str | None = None,
    **arguments: Any,
) -> "Runtime":
    """The runtime that `ergo run` would use. Further arguments are `Runtime`'s, and win."""
    if own_store := "store" in arguments:  # such a host gets nothing on our disk
        arguments.setdefault("checkpoints", None)
    host = Host(cwd, root, trust=trust, env=arguments.get("env"), caches=not own_store)
    if not isinstance(model, str | None):
        arguments["model"], model = model, None
    if "default_agent" not in arguments:
        with suppress(InputError):  # a root with no entry has no default
            arguments["default_agent"] = host.entry_agent()
    return host.runtime(Settings(model=model, base_url=base_url), **arguments)
