"""`ergo mcp login` against the SDK's authorization server. The tests play the browser."""

import json
import re
import socket
import subprocess
import sys
from contextlib import contextmanager
from urllib.parse import parse_qs, urlsplit

import httpx2
import pytest
from mcp.shared.auth import OAuthClientInformationFull

from ..cli.mcp_setup_kit import write_servers
from ..cli.models import calls, says
from ..cli.models import model_fixture as model_fixture
from .oauth_server import protected_server
from .tmux_kit import pane

ADVICE = "Run `ergo mcp login s`."


@pytest.fixture
def issuer(ergo):
    with protected_server() as made:
        write_servers(ergo.config / "mcp.json", s={"url": made.url})
        yield made


def browse(url):
    """Gives the parameters of the authorization request."""
    page = httpx2.get(url, follow_redirects=True, trust_env=False)
    assert page.status_code == 200, page.text
    return {key: values[0] for key, values in parse_qs(page.history[1].url.query.decode()).items()}


def start(ergo, *arguments):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen([*ergo.argv, *arguments], cwd=ergo.cwd, env=ergo.env, **pipes)


@contextmanager
def signing_in(ergo, code=0, says=""):
    with start(ergo, "mcp", "login", "s", "--no-browser") as process:
        try:
            line = process.stderr.readline()
            assert line.startswith("To sign in"), line + process.stderr.read()
            yield line.split()[-1]
            assert says in "".join(process.communicate(timeout=30)) and process.returncode == code
        finally:
            process.kill()


def login(ergo):
    with signing_in(ergo, says="Signed in to s") as url:
        return browse(url)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        return taken.getsockname()[1]


def test_a_run_asks_for_a_login_then_uses_it_until_the_logout(ergo, issuer, model):
    script, opened = ergo.home / "browser.py", ergo.home / "opened"
    script.write_text(
        "import json, os, sys, urllib.request\n"
        f"json.dump(dict(os.environ), open({str(opened)!r}, 'w'))\n"
        "urllib.request.urlopen(sys.argv[1])"
    )
    ergo.env |= {"BROWSER": f"{sys.executable} {script} %s", "ANTHROPIC_API_KEY": "k" * 20}
    model.will(says())
    assert ADVICE in ergo("run", "Hi").stderr and not opened.exists()
    assert "Signed in to s, with read" in ergo("mcp", "login", "s").stdout
    assert "ANTHROPIC_API_KEY" not in json.loads(opened.read_text())

    model.will(calls("mcp__s__tokens"), says())
    ergo("run", "Hi", "--allow", "mcp__s__tokens")
    (token,) = issuer.access
    assert "redacted" in model.last_text()
    files = [path for path in ergo.home.rglob("*") if path.is_file()]
    (store,) = [path for path in files if token.encode() in path.read_bytes()]
    assert store.is_relative_to(ergo.config / "ergo")
    assert not any(path.stat().st_mode & 0o077 for path in (store, *store.parents[:2]))

    assert ergo("mcp", "logout", "s").stdout == "Signed out of s.\n"
    assert not store.exists() and not issuer.access
    assert ADVICE in ergo("mcp", "tools", code=1).stderr


def test_the_redirect_has_the_port_that_was_set_and_a_wrong_state_is_turned_away(ergo, issuer):
    port = free_port()
    options = ["--redirect-port", port, "--scope", "read,write", "--replace"]
    ergo("mcp", "add", "s", issuer.url, *options)
    with signing_in(ergo) as url:
        sent = parse_qs(urlsplit(httpx2.get(url, trust_env=False).headers["location"]).query)
        stray = httpx2.get(f"{sent['redirect_uri'][0]}?code=x&state=wrong", trust_env=False)
        assert stray.status_code == 404
        asked = browse(url)
    assert asked["redirect_uri"].startswith(f"http://127.0.0.1:{port}/")
    assert (asked["code_challenge_method"], asked["resource"]) == ("S256", issuer.url)
    assert asked["scope"] == "read write"
    with socket.create_server(("127.0.0.1", port)):
        assert "has the port" in ergo("mcp", "login", "s", code=1).stderr
    entry = {"url": issuer.url, "oauth": {"callbackUrl": "https://app.test/callback"}}
    write_servers(ergo.config / "mcp.json", s=entry)
    assert "must be http:// on 127.0.0.1" in ergo("mcp", "login", "s", code=1).stderr


def test_a_refused_sign_in_says_so(ergo, issuer):
    issuer.accepts = False
    with signing_in(ergo, code=1, says="Try again, and accept.") as url:
        browse(url)


def test_processes_that_refresh_at_once_spend_the_refresh_token_once(ergo, issuer):
    login(ergo)
    issuer.access.clear()
    issuer.refresh_seconds, issuer.seen = 4, []
    running = [start(ergo, "mcp", "tools") for _ in range(3)]
    assert all("mcp__s__tokens" in process.communicate(timeout=50)[0] for process in running)
    assert issuer.refreshes == 1 and issuer.seen.count(issuer.seen[0]) > 1
    issuer.access.clear()
    issuer.refresh.clear()
    assert ADVICE in ergo("mcp", "tools", code=1).stderr


def test_the_next_login_asks_for_the_scopes_that_a_refusal_named(ergo, issuer):
    login(ergo)
    issuer.answer = 403, {"www-authenticate": 'Bearer error="insufficient_scope", scope="write"'}
    assert f"than you granted. {ADVICE}" in ergo("mcp", "tools", code=1).stderr
    issuer.answer = None
    assert login(ergo)["scope"] == "read write"


def test_p5_a_token_goes_to_no_other_address_and_serves_no_projects_entry(ergo, issuer):
    login(ergo)
    with protected_server() as other:
        issuer.answer = 307, {"location": other.url}
        ergo("mcp", "tools", code=1)
        assert issuer.seen[-1] and not other.seen
        issuer.answer, issuer.seen = None, []
        for url in (issuer.url, other.url):
            write_servers(ergo.cwd / ".mcp.json", s={"url": url})
            assert ADVICE in ergo("mcp", "tools", "--trust", code=1).stderr
        write_servers(ergo.config / "mcp.json", s={"url": other.url})
        assert ADVICE in ergo("mcp", "tools", code=1).stderr
        assert set(other.seen) == set(issuer.seen) == {None}


def test_a_given_client_signs_in_and_refreshes_with_a_secret_that_is_never_stored(ergo):
    with protected_server(registers=False) as issuer:
        ergo("mcp", "add", "s", issuer.url)
        assert "set oauth.clientId" in ergo("mcp", "login", "s", code=2).stderr
        port, ergo.env["APP"] = free_port(), "the-clients-secret"
        issuer.clients["app"] = OAuthClientInformationFull(
            client_id="app",
            client_secret=ergo.env["APP"],
            redirect_uris=[f"http://127.0.0.1:{port}/callback"],
            token_endpoint_auth_method="client_secret_post",
            grant_types=["authorization_code", "refresh_token"],
            scope="read",
        )
        options = ["--client-id", "app", "--client-secret-env", "APP", "--redirect-port", port]
        ergo("mcp", "add", "s", issuer.url, "--replace", *options)
        assert ADVICE in ergo("mcp", "tools", code=1).stderr
        login(ergo)
        issuer.access.clear()
        assert "mcp__s__tokens" in ergo("mcp", "tools").stdout and issuer.refreshes == 1
    files = [path for path in ergo.home.rglob("*") if path.is_file()]
    assert not any(b"the-clients-secret" in path.read_bytes() for path in files)


def test_a_bearer_token_is_sent_but_not_across_a_redirect(ergo, issuer):
    ergo("mcp", "add", "s", issuer.url, "--bearer-env", "T", "--replace")
    token = issuer.issue("any", ["read"]).access_token
    assert "mcp__s__tokens" in ergo("mcp", "tools", env={"T": token}).stdout
    assert "HTTP 401" in ergo("mcp", "tools", env={"T": "wrong"}, code=1).stderr
    with protected_server() as other:
        issuer.answer = 307, {"location": other.url}
        assert token not in ergo("mcp", "tools", env={"T": token}, code=1).stderr
        assert not other.seen


def test_the_chat_signs_in_while_it_is_open(ergo, issuer, model):
    with pane(ergo, "chat", columns=160) as screen:
        screen.wait_for(" · context ")
        screen.type("/mcp login s --no-browser", "Enter")
        browse(re.search(r"open (http\S+)", screen.wait_for("open http"))[1])
        screen.wait_for("s  user  connected")
