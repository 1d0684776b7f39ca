"""The user's configuration folder, which Ergo shares with Pi."""

from collections.abc import Mapping
from pathlib import Path


class Home:
    def __init__(self, env: Mapping[str, str]) -> None:
        chosen = env.get("AGENT_CONFIG_DIR") or env.get("PI_CODING_AGENT_DIR")
        default = Path(env.get("HOME") or "~", ".pi", "agent")
        self.folder = Path(chosen or default).expanduser().absolute()
        self.settings = self.folder / "settings.json"
        self.models = self.folder / "models.json"
        self.mcp = self.folder / "mcp.json"
        self.instructions = self.folder / "AGENTS.md"
        self.state = self.folder / "ergo"
        self.sessions = self.state / "sessions"
        self.checkpoints = self.state / "checkpoints"
        self.trust = self.state / "trust"
        self.index = self.state / "index"
        self.model_cache = self.state / "models"
        self.shared = default.parents[1].expanduser() / ".agents"
        """Skills that every harness reads."""
        claude = env.get("CLAUDE_CONFIG_DIR") or self.shared.with_name(".claude")
        self.claude = Path(claude).expanduser().absolute()
        holding_keys = (self.folder / name for name in ("auth.json", "mcp.json", "mcp-auth.json"))
        self.private = [self.state, self.settings, self.models, *holding_keys]
