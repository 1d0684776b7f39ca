"""examples/desk, killed between a request and its approval."""

import re
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import httpx2

REPOSITORY = Path(__file__).parents[2]


@contextmanager
def desk(ergo):
    command = [sys.executable, "-B", "-m", "examples.desk", ergo.cwd, "--port=0"]
    options = {"cwd": REPOSITORY, "env": ergo.env, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, **options) as app:
        try:
            url = app.stdout.readline().strip()
            with httpx2.Client(base_url=url, trust_env=False, timeout=60) as browser:
                yield browser
        finally:
            app.kill()


def test_a_refund_outlasts_the_process_and_is_paid_once(ergo):
    ledger = ergo.cwd / "refunds.txt"
    with desk(ergo) as browser:
        answers = [browser.post("/requests", data={"text": "Order 7 is lost."}) for _ in range(2)]
    first, second = (answer.headers["Location"] for answer in answers)

    with desk(ergo) as browser:

        def button(path, name):
            return {name: re.search(f'name="{name}" value="(.*?)"', browser.get(path).text)[1]}

        approve = button(first, "approve")
        foreign = browser.post(first, data=approve, headers={"Origin": "http://other.invalid"})
        assert foreign.status_code == 403
        assert browser.post(second, data=button(second, "deny")).status_code == 200
        assert not ledger.exists()

        assert "Order 7 is refunded." in browser.post(first, data=approve).text
        assert browser.post(first, data=approve).status_code == 409
        assert "Nothing waits." in browser.get(first).text
        assert "no session" in browser.get("/requests/unknown").text
    assert ledger.read_text() == "7\n"
