"""The official conformance suite, against our client. OAuth's tests run `auth/`."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

from .mcp_kit import conformance_fixture  # noqa: F401

CLIENT = Path(__file__).with_name("mcp_conformance_client.py")
OLD, RECENT, CURRENT = "2025-06-18", "2025-11-25", "2026-07-28"
SCENARIOS = {
    "initialize": (OLD, RECENT),
    "tools_call": (OLD, RECENT, CURRENT),
    "elicitation-sep1034-client-defaults": (RECENT,),
    "sse-retry": (RECENT,),
    "request-metadata": (CURRENT,),
    "sep-2322-client-request-state": (CURRENT,),
    "http-standard-headers": (CURRENT,),
    "http-custom-headers": (CURRENT,),
    "http-invalid-tool-headers": (CURRENT,),
    "json-schema-ref-no-deref": (CURRENT,),
    "json-schema-2020-12-preservation": (RECENT, CURRENT),
}
SKILLS = "sep-2640-"  # an extension for skills over MCP, which we don't offer


def test_no_scenario_is_left_out(conformance):
    listing = subprocess.check_output([conformance, "list", "--client"], text=True)
    listed = {name: tuple(v.split(",")) for name, v in re.findall(r"- (\S+) \[(.*)\]", listing)}
    assert {n: v for n, v in listed.items() if not n.startswith(("auth/", SKILLS))} == SCENARIOS


@pytest.mark.parametrize(
    ("scenario", "version"), [(name, v) for name, versions in SCENARIOS.items() for v in versions]
)
def test_scenario(conformance, scenario, version, tmp_path):
    command = ["node", "--require", CLIENT.with_name("loopback_only.cjs"), conformance]
    command += ["client", "--command", f"{sys.executable} {CLIENT}", "-o", tmp_path]
    command += ["--scenario", scenario, "--spec-version", version]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=90)
    checks = json.loads(next(tmp_path.rglob("checks.json")).read_text())
    assert [check for check in checks if check["status"] in ("FAILURE", "WARNING")] == []
    assert any(check["status"] == "SUCCESS" for check in checks)
    assert done.returncode == 0, done.stdout + done.stderr
