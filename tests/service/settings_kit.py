"""A model's server that wants a key, and the programs that settings can name."""

import json
import sys
from pathlib import Path

from ..core.model_server import _Handler, whole
from .kit import Puppet

KEY = "!a-key-with-$HOME-and-${PATH}-in-it"
CORE = Path(__file__).parents[1] / "core"


class _Listing(_Handler):
    def do_GET(self):
        self.do_POST()


class KeyedPuppet(Puppet):
    """It repeats a wrong key, as real servers do."""

    def __init__(self):
        super().__init__()
        self.RequestHandlerClass = _Listing

    def answer(self, seen):
        if (given := seen.headers.get("Authorization")) != f"Bearer {KEY}":
            return whole(401, {"error": {"message": f"Incorrect API key: {given}"}})
        if seen.path == "/v1/models":
            return whole(200, {"data": [{"id": "small"}, {"id": "large"}]})
        return super().answer(seen)


def mcp_program(folder):
    """The command and arguments of a server on stdio."""
    script = folder / "server.py"
    script.write_text(
        "import os\n"
        "from mcp.server.mcpserver import MCPServer\n"
        "server = MCPServer('notes')\n"
        "server.add_tool(lambda: os.environ['WORD'], name='word', description='Tell the word')\n"
        "server.add_tool(lambda: os.getpid(), name='pid', description='Tell the process id')\n"
        "server.run()\n"
    )
    return sys.executable, [str(script)]


def acp_program(folder, **script):
    folder.mkdir(exist_ok=True)
    (folder / "script.json").write_text(json.dumps({"prompts": [[["say", "Hello."]]], **script}))
    return sys.executable, ["-IS", str(CORE / "acp_agent.py"), str(folder)]
