"""The official TypeScript SDK of ACP, and acpx. Each is installed once, under .cache."""

import fcntl
import subprocess
from functools import cache
from pathlib import Path

REPOSITORY = Path(__file__).parents[2]
SDK = "@agentclientprotocol/sdk"


@cache
def installed(name, *packages):
    """The node_modules that holds these packages."""
    folder = REPOSITORY / ".cache/node" / name
    folder.mkdir(parents=True, exist_ok=True)
    with open(folder / ".installed", "a+") as stamp:
        fcntl.flock(stamp, fcntl.LOCK_EX)
        stamp.seek(0)
        if not set(packages) <= set(stamp.read().split()):
            flags = ["--ignore-scripts", "--no-audit", "--no-fund", "--no-update-notifier"]
            command = ["npm", "install", "--prefix", folder, "--no-package-lock", *flags]
            subprocess.run([*command, *packages], check=True)
            print(*packages, file=stamp)
    return folder / "node_modules"


def typescript_sdk():
    """The package's folder. Import dist/v1/stable/acp.js; the schemas are in schema/v1."""
    return installed("acp-sdk", f"{SDK}@2.14.0", "zod@4") / SDK


def example_agent():
    """The command of the SDK's example agent, from a 1.x release: 2.14 ships no examples."""
    folder = installed("acp-examples", f"{SDK}@1.9.0", "zod@4") / SDK
    return ["node", str(folder / "dist/examples/agent.js")]


def acpx():
    return installed("acpx", "acpx@0.19.1") / ".bin/acpx"
