import json
import re
import subprocess
import sys

from prometheus_client.parser import text_string_to_metric_families

from ..cli.test_docs import SHELL
from .kit import TOKEN, Client, Process, Server, call, until


def measure(api):
    families = text_string_to_metric_families(api.request("GET", "/metrics").raw.decode())
    samples = (sample for family in families for sample in family.samples)
    return {(each.name, *each.labels.values()): each.value for each in samples}


def test_probes_need_no_token_and_metrics_count_what_happened(api, server):
    stranger, before = Client(server.port, None), measure(api)
    assert stranger.get("/healthz") == stranger.get("/readyz") == {"status": "ok"}
    stranger.get("/metrics", code=401)
    api.request("GET", "/v1/made-up")
    paused = api.run(call("write", path="metered.txt", content="x"), "Done.")
    done = api.run("Hello.")
    completed = "ergo_run_outcomes_total", "completed"
    with api.events(f"/v1/sessions/{done['sessionId']}/events"):
        after = until(
            lambda: (now := measure(api)).get(completed, 0) > before.get(completed, 0) and now
        )
    assert after["ergo_open_streams",] >= 1
    for key in (
        ("ergo_http_requests_total", "GET", "/v1/runs/{run_id}", "200"),
        ("ergo_http_requests_total", "GET", "none", "401"),
        ("ergo_runs", "paused"),
        ("ergo_commit_group_size_count",),
    ):
        assert after[key] > before.get(key, 0), key
    assert not re.search(f"made-up|{done['id']}", str(after))
    api.post(f"/v1/runs/{paused['id']}/cancel")
    until(lambda: measure(api)["ergo_open_streams",] == 0)


def test_the_manuals_first_run_works(server):
    block = next(b for b in SHELL if b.page == "docs/service.md" and "curl" in b.text)
    text = block.text.replace("http://127.0.0.1:8642", server.url)
    env = server.ergo.env | {"ERGO_TOKEN": TOKEN}
    done = subprocess.run(["bash", "-ec", text], env=env, capture_output=True, check=True)
    assert json.loads(done.stdout)["status"] == "completed"


def test_with_no_set_up_it_shows_a_token_once_and_opens_the_console(ergo):
    (browser := ergo.home / "browser").write_text('#!/bin/sh\necho "$1" > "$HOME/opened"\n')
    browser.chmod(0o755)
    with Process(ergo, "serve", "--port", 0, "--open", env={"BROWSER": str(browser)}) as first:
        port = int(first.expect(r"Serving at http://127\.0\.0\.1:(\d+)")[1])
        token = first.expect(r"Token, shown only now.*: (\S+)")[1]
        link, code = first.expect(r"(http\S+#sign-in=(\S+))").groups()
        until(lambda: (opened := ergo.home / "opened").exists() and link in opened.read_text())
        assert Client(port, None).post("/v1/sign-in", {"code": code})["token"]
        assert "No model is set up" in first.log
        assert "Can't listen" in ergo("serve", "--port", port, code=2).stderr
    with Server(ergo, env={"ERGO_TOKEN": ""}) as second:
        assert Client(second.port, token).get("/v1/me")["caller"] == "operator"
        assert token not in second.log


def test_a_bad_start_says_what_to_do(ergo):
    assert "Add --temporal" in ergo("worker", code=2).stderr
    assert "above 0" in ergo("serve", "--keep-days", 0, code=2).stderr
    for weak in ("short-secret", "passwordpassword"):
        assert "could be guessed" in ergo("serve", env={"ERGO_TOKEN": weak}, code=2).stderr
    without_the_extra = "import sys; sys.modules['fastapi'] = None; import ergo_cli.__main__"
    ergo.argv = [sys.executable, "-c", without_the_extra]
    for command in ("serve", "worker"):
        assert "'.[service]'" in ergo(command, code=2).stderr
