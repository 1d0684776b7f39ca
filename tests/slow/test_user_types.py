import subprocess
import sys
from pathlib import Path


def test_result_types_reach_user_code_and_events_are_a_closed_union(tmp_path):
    sample = Path(__file__).parents[1] / "cli/samples/typed_user.py"
    command = [sys.executable, "-m", "mypy", "--strict", sample]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
