import subprocess
import sys
from pathlib import Path

from ergo_runtime import ToolContext, tool


def failures(project: Path) -> str:
    """Empty if the tests pass. The project's code gets no variables, and so no keys."""
    command = [sys.executable, "-B", "-m", "doctest", "tests.txt"]
    done = subprocess.run(command, cwd=project, env={}, capture_output=True, text=True, timeout=60)
    return f"{done.stdout}{done.stderr}Exit code {done.returncode}." if done.returncode else ""


@tool(tier="irreversible")  # it runs whatever the agent wrote
def run_tests(context: ToolContext[Path]) -> str:
    """Run the examples in tests.txt."""
    failed = failures(context.deps)
    return f"Some tests fail.\n{failed}" if failed else "All tests pass."


TOOLS = (run_tests,)
