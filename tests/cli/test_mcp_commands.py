"""`ergo mcp add`, `remove` and `list`, and what `check`, `show` and `list` say of servers."""

import json
import subprocess

import pytest

from ergo_agent.host import Host
from ergo_agent.mcp_setup.editing import NewServer, add_server
from ergo_runtime.errors import InputError

from .mcp_setup_kit import small_server, started, write_servers

SECRET = "s3cret-value-0123"


def servers(path):
    return json.loads(path.read_text())["mcpServers"]


def add(ergo, *target, name="s", **options):
    host = Host(ergo.cwd, env=ergo.env | {"MY_TOKEN": SECRET})
    return add_server(host, NewServer(name=name, target=target, **options))


def test_add_list_and_remove(ergo):
    (ergo.cwd / "server.py").write_text("")
    ergo("mcp", "add", "local", "-e", "HOME", "-e", "A=b", "--", "python", "server.py", "-y", ".")
    done = ergo("mcp", "add", "docs", "https://h.test/mcp", "--bearer-env", "DOCS", "-H", "X: y")
    assert "DOCS is not set" in done.stderr
    path = ergo.config / "mcp.json"
    assert path.stat().st_mode & 0o777 == 0o600
    assert servers(path) == {
        "local": {
            "command": "python",
            "args": [str(ergo.cwd / "server.py"), "-y", "."],
            "env": {"HOME": "${HOME}", "A": "b"},
        },
        "docs": {
            "type": "http",
            "url": "https://h.test/mcp",
            "headers": {"X": "y", "Authorization": "Bearer ${DOCS}"},
        },
    }
    assert "--replace" in ergo("mcp", "add", "DOCS", "x", code=2).stderr
    docs, local = json.loads(ergo("mcp", "list", "--json", env={"DOCS": SECRET}).stdout)
    assert (docs["auth"], docs["variables"], local["state"]) == ("bearer", ["DOCS"], "enabled")
    assert "Drop --project" in ergo("mcp", "remove", "docs", "--project", code=2).stderr
    ergo("mcp", "remove", "Docs")
    assert list(servers(path)) == ["local"]


def test_list_starts_nothing_and_shows_no_secret(ergo):
    remote = {"url": f"https://me:{SECRET}1@h.test/?api_key={SECRET}2&q=${{Q}}"}
    local = small_server(ergo, "started", "--token", f"{SECRET}3", env={"A_KEY": f"{SECRET}4"})
    write_servers(ergo.config / "mcp.json", local=local, remote=remote)
    for flags in ([], ["--json"]):
        shown = ergo("mcp", "list", *flags, env={"Q": SECRET}).stdout
        assert SECRET not in shown and "api_key=HIDDEN&q=${Q}" in shown
    assert not started(ergo)


def test_a_write_keeps_unknown_keys_the_mode_the_layout_and_a_link(ergo):
    real = ergo.home / "dotfiles.json"
    document = {"$schema": "é\ud800", "mcpServers": {"old": {"command": "x", "odd": [1.5]}}}
    real.write_bytes(json.dumps(document, indent="\t").replace("\n", "\r\n").encode())
    real.chmod(0o664)
    ergo.config.mkdir(parents=True)
    (ergo.config / "mcp.json").symlink_to(real)
    add(ergo, "y")
    document["mcpServers"]["s"] = {"command": "y"}
    assert json.loads(real.read_text()) == document and b'{\r\n\t"$schema' in real.read_bytes()
    assert (ergo.config / "mcp.json").is_symlink() and real.stat().st_mode & 0o777 == 0o664
    add(ergo, "y", name="keyed", env=[f"A_KEY={SECRET}"])
    assert real.stat().st_mode & 0o777 == 0o600


def test_a_broken_file_is_not_written_over(ergo):
    path = write_servers(ergo.config / "mcp.json")
    path.write_text("{ // mine")
    with pytest.raises(InputError, match=r"mcp\.json:1: It is not JSON"):
        add(ergo, "x")
    assert path.read_text() == "{ // mine"
    assert f"{path}:1" in ergo("mcp", "list", code=1).stderr


def test_adding_at_once_loses_none(ergo):
    lines = ([*ergo.argv, "mcp", "add", f"s{n}", "x"] for n in range(6))
    running = [subprocess.Popen(line, cwd=ergo.cwd, env=ergo.env) for line in lines]
    assert [each.wait() for each in running] == [0] * 6
    assert len(servers(ergo.config / "mcp.json")) == 6


@pytest.mark.parametrize(
    ("target", "options"),
    [
        (["x"], {"env": ["API_KEY=abc123"]}),
        (["x"], {"env": ["API_KEY=${A:-abc123}"]}),
        (["x", SECRET], {}),
        (["x", "--api-key", "abc123"], {}),
        (["sh", "-c", "x --api-key 'abc123'"], {}),
        (["x", "--header", "Authorization: Bearer abc123def"], {}),
        (["x", "postgres://me:abc123@db/x"], {}),
        (["x", "ghp_" + "a" * 30], {}),
        (["https://h.test/?token=abc123"], {}),
        (["https://h.test"], {"header": ["Authorization: Token abc123"]}),
    ],
)
def test_no_secret_gets_into_a_projects_file_by_accident(ergo, target, options):
    with pytest.raises(InputError, match="looks like a secret") as caught:
        add(ergo, *target, project=True, **options)
    assert "abc123" not in str(caught.value) and SECRET not in str(caught.value)
    assert not list(ergo.cwd.iterdir())
    add(ergo, *target, project=True, not_secret=True, **options)


def test_references_and_ordinary_values_are_no_secrets(ergo):
    env = ["API_KEY", "B_TOKEN=${B}", "SSH_KEY=~/.ssh/id", "AUTH=false", "LEVEL=debug"]
    add(ergo, "x", "--header", "Authorization: Bearer ${T}", "--token=${T}", env=env, project=True)
    add(ergo, "https://h.test/?key=${K}", name="t", bearer_env="T", project=True)
    add(ergo, "sh", "-c", 'x --token "$T" --verbose', name="u", project=True)
    assert list(servers(ergo.cwd / ".pi/mcp.json")) == ["s", "t", "u"]


def test_p5_adding_to_a_project_keeps_its_trust_but_gives_none(ergo):
    path = write_servers(ergo.cwd / ".mcp.json", theirs={"command": "x"})
    assert "not trusted" in ergo("mcp", "add", "a", "x", "--project").stderr
    ergo("trust")
    add(ergo, "x", project=True)
    assert list(Host(ergo.cwd, env=ergo.env).mcp.configs) == list(servers(path))
    write_servers(path, changed={"command": "x"})
    add(ergo, "x", project=True)
    assert not Host(ergo.cwd, env=ergo.env).trusted


def test_p5_a_clones_link_does_not_lead_a_write_out_of_it(ergo):
    (ergo.cwd / ".mcp.json").symlink_to(write_servers(ergo.config / "mcp.json"))
    with pytest.raises(InputError, match="It is a link"):
        add(ergo, "x", project=True)
    assert servers(ergo.config / "mcp.json") == {}


def test_check_show_and_list_tell_the_truth_about_grants(ergo):
    (ergo.cwd / "agents").mkdir()
    tools = "mcp:tracker, mcp__trakcer__find, mcp:mine, mcp:*"
    (ergo.cwd / "agents/a.md").write_text(f"---\ndescription: A\ntools: {tools}\n---\nHi")
    write_servers(ergo.config / "mcp.json", mine=small_server(ergo))
    tracker = {"url": "${URL}", "headers": {"X-Key": SECRET}}
    write_servers(ergo.cwd / ".mcp.json", tracker=tracker, bad={"args": []})
    done = ergo("check", "--json", "--notes")
    assert sorted((f["code"], f["severity"]) for f in json.loads(done.stdout)["findings"]) == [
        ("bad-mcp", "warning"),
        ("secret-in-mcp", "warning"),
        ("unknown-server", "note"),
        ("unknown-server", "warning"),
    ]
    named = json.loads(ergo("check", "--json", ".mcp.json").stdout)
    assert sorted(f["code"] for f in named["findings"]) == ["bad-mcp", "secret-in-mcp"]
    assert json.loads(ergo("show", "a", "--json").stdout)["mcp"] == {
        "mcp:tracker": "untrusted",
        "mcp__trakcer__find": "not set up",
        "mcp:mine": "enabled",
        "mcp:*": "mine",
    }
    rows = json.loads(ergo("list", "--commands", "--json").stdout)
    trusted = {row["name"]: row["trusted"] for row in rows}
    assert trusted["/mcp:mine:PROMPT"] and not trusted["/mcp:tracker:PROMPT"]
    assert not started(ergo) and SECRET not in done.stdout
