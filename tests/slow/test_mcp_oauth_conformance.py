"""The official conformance suite's auth scenarios, against our client."""

import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from .mcp_kit import conformance_fixture as conformance_fixture

HERE = Path(__file__).parent
# All are optional extensions of the protocol.
NOT_SUPPORTED = {
    "auth/client-credentials-basic": "Ergo has only the authorization code grant",
    "auth/client-credentials-jwt": "Ergo has only the authorization code grant",
    "auth/enterprise-managed-authorization": "Ergo exchanges no identity provider's token",
    "auth/wif-jwt-bearer": "Ergo has no workload identity",
    "auth/dpop": "Ergo sends only bearer tokens",
    "auth/dpop-nonce": "Ergo sends only bearer tokens",
}


@pytest.mark.timeout(900)
def test_every_auth_scenario_of_the_protocol_itself_passes(conformance, tmp_path):
    env = {"PATH": os.environ["PATH"], "HOME": str(tmp_path)}

    def suite(*arguments):
        command = ["node", "--require", HERE / "loopback_only.cjs", conformance, *arguments]
        return subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)

    def run(scenario):
        client = f"{sys.executable} {HERE / 'oauth_conformance_client.py'}"
        return suite("client", "--command", client, "--scenario", scenario)

    scenarios = sorted(set(re.findall(r"auth/\S+", suite("list").stdout)))
    with ThreadPoolExecutor(2) as pool:
        results = dict(zip(scenarios, pool.map(run, scenarios), strict=True))
    failed = {name: done.stderr[-3000:] for name, done in results.items() if done.returncode}
    assert not {name: log for name, log in failed.items() if name not in NOT_SUPPORTED}
    assert (len(scenarios), failed.keys()) == (33, NOT_SUPPORTED.keys())
