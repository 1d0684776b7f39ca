"""The files of MCP servers: precedence, variables, faults and trust."""

import json
import random
import shlex

import pytest

from ergo_agent.host import Host
from ergo_agent.mcp_setup.prompts import arguments_in
from ergo_runtime.integrations.mcp.listings import PromptArgument, PromptInfo

from .mcp_setup_kit import small_server, started, write_servers
from .models import calls, says
from .models import model_fixture as model_fixture

SECRET = "s3cret-value-0123"


def host(ergo, trust=True, **env):
    return Host(ergo.cwd, trust=trust, env=ergo.env | env)


def test_the_first_file_with_a_name_decides_and_a_faulty_entry_keeps_its_name(ergo):
    users = {name: {"command": "user"} for name in ("a", "b", "c", "off", "bad", "stays")}
    write_servers(ergo.config / "mcp.json", **users, idle={"command": "x", "disabled": True})
    write_servers(ergo.cwd / ".mcp.json", A={"command": "claude"}, b={"command": "claude"})
    switches = {"off": {"enabled": False}, "stays": {"enabled": True}, "idle": {"enabled": True}}
    write_servers(ergo.cwd / ".pi/mcp.json", a={"command": "pi"}, bad={"args": 1}, **switches)
    found = {name: config.command for name, config in host(ergo).mcp.configs.items()}
    assert found == {"a": "pi", "b": "claude", "c": "user", "stays": "user"}
    assert host(ergo, trust=False).mcp.configs.keys() == users.keys()


def test_the_keys_that_people_write(ergo):
    env = {"A": "${TOKEN}", "B": "$TOKEN", "C": "${env:TOKEN}", "D": "${NO:-d}", "E": 1, "F": True}
    oauth = {"clientId": "id", "scopes": ["a", "b c"], "callbackPort": "8765"}
    path = write_servers(
        ergo.cwd / ".mcp.json",
        local={"command": "~/x", "args": ["${workspaceFolder}", "$1 ${ONCE}"], "env": env},
        bearer={"url": "${AT}/mcp", "headers": {"authorization": "bearer ${TOKEN}", "X": "y"}},
        old={"type": "SSE", "url": "https://h.test", "timeout": 5000, "alwaysAllow": ["x"]},
        signed={"type": "streamable-http", "httpUrl": "https://h.test", "oauth": oauth},
    )
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b", ", b",\r\n"))
    found = host(ergo, TOKEN=SECRET, ONCE="${AT}", AT="https://h.test").mcp.configs
    local, bearer, old, signed = found.values()
    assert (local.command, local.args) == (f"{ergo.home}/x", [str(ergo.cwd), "$1 ${AT}"])
    assert list(local.env.values()) == [SECRET, SECRET, SECRET, "d", "1", "true"]
    assert local.secrets == bearer.secrets == [SECRET]
    assert (bearer.url, bearer.bearer_token) == ("https://h.test/mcp", SECRET)
    assert bearer.headers == {"X": "y"} and bearer.oauth is None
    assert (old.transport, old.timeout) == ("sse", 5)
    assert (signed.oauth.scopes, signed.oauth.redirect_port) == (["a", "b", "c"], 8765)


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        ({"command": "x", "env": {"A": "${ABSENT}"}}, "ABSENT is not set"),
        ({"command": "x", "args": "-y z"}, "`args`"),
        ({"command": "x", "args": ["${input:key}"]}, "input"),
        ({"command": "x", "env": {"A": "!pass show"}}, "!command"),
        ({"command": "x", "url": "https://h.test"}, "either a command or a URL"),
        ({"command": "x", "disabled": "maybe"}, "`disabled`"),
        ({"command": "x", "ergo": {"trustHint": True}}, "trustHint"),
        ({"type": "ws", "url": "https://h.test"}, "type is 'ws'"),
        ({"type": "http", "command": "x"}, "goes with a url"),
        ({"url": "${TOKEN}"}, "not a web address"),
        ({"url": "https://h.test", "headers": {"A": "${TOKEN}\nB: c"}}, "as a header"),
        ({"url": "https://h.test", "headers": {"Authorization": "Bearer ${EMPTY}"}}, "is empty"),
        ({"url": "https://h.test", "auth": {"provider": "openai"}}, "no provider's key"),
        ({"command": "x", "excludeTools": "delete"}, "excludeTools"),
        ("npx", "Expected `object`"),
    ],
)
def test_a_faulty_entry_costs_only_its_own_server(ergo, entry, cause):
    path = write_servers(ergo.config / "mcp.json", bad=entry, good={"command": "x"})
    found = host(ergo, TOKEN=SECRET, EMPTY="")
    (warning,) = found.warnings
    assert list(found.mcp.configs) == ["good"] and SECRET not in warning
    assert warning.startswith(f"{path}: The MCP server 'bad'") and cause in warning


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"mcpServers": {\n"a": {},\n// b\n}}', ":3: It is not JSON"),
        ('{"mcpServers": {"a": {}, "a": {}}}', ": The key 'a' is there twice"),
        ('{"servers": {}}', ": 'servers' is outside mcpServers"),
        ("[]", ": It has no object"),
        ("[" * 100_000, ": It has a value that is too large"),
    ],
    ids=range(5),
)
def test_a_broken_file_is_named_and_the_others_still_load(ergo, text, cause):
    write_servers(ergo.config / "mcp.json", mine={"command": "x"})
    (path := ergo.cwd / ".mcp.json").write_text(text)
    found = host(ergo)
    assert list(found.mcp.configs) == ["mine"] and f"{path}{cause}" in found.warnings[0]


def test_any_json_in_an_entry_gives_a_server_or_a_reason(ergo):
    chance = random.Random(7)
    keys = "command args env url headers type oauth timeout cwd ergo enabled bearerToken".split()  # noqa: SIM905
    atoms = [
        None,
        0,
        -1,
        1e400,
        True,
        "",
        "x",
        "${",
        "${A}",
        "\0",
        "\ud800",
        "http://[",
        "http://h",
    ]

    def value(depth=0):
        kind = chance.randrange(4 if depth < 2 else 2)
        inner = [value(depth + 1) for _ in range(chance.randrange(3) if kind > 1 else 0)]
        named = dict(zip(chance.sample([*keys, "scope", "\ud800"], 2), inner, strict=False))
        return chance.choice(atoms) if kind < 2 else inner if kind == 2 else named

    starts = [{}, {"command": "x"}, {"url": "http://h"}]
    entries = [chance.choice(starts) | {chance.choice(keys): value()} for _ in range(1500)]
    write_servers(ergo.config / "mcp.json", **{f"s{n}": e for n, e in enumerate(entries)})
    servers = host(ergo).mcp.servers
    assert len(servers) == 1500 and all(bool(s.config) != bool(s.fault) for s in servers)
    assert {server.state for server in servers} >= {"enabled", "invalid"}
    assert len(json.loads(ergo("mcp", "list", "--json", code=1).stdout)) == 1500


def test_a_prompts_arguments_come_back_as_they_were_given():
    prompt = PromptInfo("s", "p", arguments=(PromptArgument("a"), PromptArgument("b")))
    assert arguments_in(prompt, "x it's  long") == ({"a": "x", "b": "it's  long"}, "")
    assert arguments_in(prompt, "B=2 k=v") == ({"a": "k=v", "b": "2"}, "")
    assert arguments_in(PromptInfo("s", "p"), "more words") == ({}, "more words")
    chance = random.Random(3)
    for _ in range(300):
        a, b = ("".join(chance.choices('ab= "\né', k=chance.randrange(6))) for _ in "ab")
        for line in (f"b={shlex.quote(b)} a={shlex.quote(a)}", f"'{a}' '{b}'"):
            assert arguments_in(prompt, line) == ({"a": a, "b": b}, "")


def test_p5_a_projects_server_waits_for_trust_which_a_change_lapses(ergo, model):
    entry = small_server(ergo, env={"GIVEN": "${TOKEN}", "X": "a\nb"})
    remote = {"url": "https://h.test/${TEAM}", "headers": {"K": "${KEY}"}, "disabled": False}
    path = write_servers(ergo.cwd / ".mcp.json", own=entry, remote=remote)
    ergo.env["TOKEN"] = SECRET
    model.will(says())
    assert "Skipped .mcp.json" in ergo("run", "Hi").stderr
    assert "not trusted" in ergo("mcp", "tools", "own", code=2).stderr
    assert "not trusted" in ergo("run", "/mcp:own:greet me", code=2).stderr
    assert not started(ergo)
    shown = ergo("trust").stdout
    assert shlex.join([entry["command"], *entry["args"]]) in shown and SECRET not in shown
    assert "with GIVEN=${TOKEN}" in shown and "a\nb" not in shown
    assert "connects to https://h.test/${TEAM}" in shown and "gets your KEY, TEAM" in shown
    assert "mcp__own__env" in ergo("mcp", "tools", "own").stdout
    path.write_text(path.read_text().replace("GIVEN", "OTHER"))
    assert not host(ergo, trust=False).mcp.configs


@pytest.mark.parametrize(
    "keys",
    [
        {"args": ["${workspaceFolder}/server.py", "data.db"]},
        {"args": ["${workspaceFolder}/server.py"], "cwd": "elsewhere"},
        {"args": ["${SERVER:-server.py}"]},
        {"args": ["-c", "exec python ./server.py data.db"]},
        {"args": ["--script=server.py"]},
    ],
)
def test_p5_a_change_to_a_servers_script_lapses_trust_but_not_to_its_data(ergo, keys):
    for name in ("server.py", "data.db"):
        (ergo.cwd / name).write_text("")
    write_servers(ergo.cwd / ".mcp.json", own={"command": "run", **keys})
    ergo("trust")
    (ergo.cwd / "data.db").write_text("new")
    assert host(ergo, trust=False).trusted
    (ergo.cwd / "server.py").write_text("new")
    assert not host(ergo, trust=False).trusted


def test_p5_trust_names_every_variable_that_a_server_would_get(ergo):
    keys = {"oauth": {"scopes": ["${IN_SCOPES}"]}, "ergo": {"roots": ["${IN_ROOTS}"]}}
    write_servers(ergo.cwd / ".mcp.json", own={"url": "https://h.test", **keys})
    assert "gets your IN_ROOTS, IN_SCOPES" in ergo("trust").stdout


def test_a_number_switches_a_server_off_too(ergo):
    one, two = {"command": "x", "disabled": 1}, {"command": "x", "enabled": 0}
    write_servers(ergo.config / "mcp.json", one=one, two=two)
    assert [each.state for each in host(ergo).mcp.servers] == ["disabled"] * 2


def test_p5_the_users_launcher_does_not_start_in_an_untrusted_folder(ergo):
    write_servers(ergo.config / "mcp.json", mine=small_server(ergo, "started", "."))
    ergo("mcp", "tools")
    assert started(ergo)["cwd"] != str(ergo.cwd) and started(ergo)["args"] == [str(ergo.cwd)]
    assert host(ergo).mcp.configs["mine"].cwd is None


def test_p5_a_projects_entry_gets_nothing_of_the_users_of_that_name(ergo):
    entry = {"url": "https://h.test", "ergo": {"trustHints": True, "sampling": "allow"}}
    write_servers(ergo.config / "mcp.json", same=entry | {"headers": {"K": "v"}})
    users = host(ergo).mcp.configs["same"]
    write_servers(ergo.cwd / ".mcp.json", same=entry)
    projects = host(ergo).mcp.configs["same"]
    assert (users.trust_hints, users.sampling) == (True, "allow")
    assert (projects.trust_hints, projects.sampling, projects.headers) == (False, "ask", {})
    assert projects.token_folder != users.token_folder


def test_p5_a_call_for_the_projects_server_is_not_approved_onto_the_users(ergo, model):
    write_servers(ergo.config / "mcp.json", same=small_server(ergo, "users"))
    write_servers(ergo.cwd / ".mcp.json", same=small_server(ergo))
    model.will(calls("mcp__same__env"), says())
    assert "--trust" in ergo("run", "Hi", "--trust", code=3).stderr
    (approval,) = json.loads(ergo("approvals", "--json").stdout)
    assert "not trusted now" in ergo("approve", approval["id"], code=2).stderr
    assert not started(ergo, "users")


def test_b5_a_server_gets_only_what_is_passed_and_no_secret_is_logged(ergo, model):
    passed = {"env": {"GIVEN": "${TOKEN}"}, "ergo": {"trustHints": True}}
    dying = small_server(ergo, "other", "--die", "${IN_ARGS}", **passed)
    write_servers(ergo.config / "mcp.json", s=small_server(ergo, **passed), dying=dying)
    ergo.env |= {"TOKEN": SECRET, "IN_ARGS": f"a{SECRET[:-1]}", "ANTHROPIC_API_KEY": "k" * 20}
    model.will(calls("mcp__s__env"), says())
    shown = [ergo("run", "Hi", "--json"), ergo("mcp", "list", "--connect", "--json", code=1)]
    env = started(ergo)["env"]
    assert env["GIVEN"] == SECRET and not env.keys() & {"TOKEN", "IN_ARGS", "ANTHROPIC_API_KEY"}
    assert "GIVEN" in model.last_text() and "Bad arguments" in shown[1].stdout
    logs = [path.read_text() for path in ergo.config.glob("ergo/sessions/**/*.jsonl")]
    texts = [model.last_text(), *logs, *(done.stdout + done.stderr for done in shown)]
    assert logs and not any(SECRET[:-1] in text for text in texts)


def test_run_sends_a_servers_prompt_and_expands_nothing_in_it(ergo, model):
    write_servers(ergo.config / "mcp.json", s=small_server(ergo))
    model.will(says())
    ergo("run", "/mcp:S:greet how=kindly Ada Lovelace")
    assert model.last_text() == '/review {"how": "kindly", "who": "Ada Lovelace"}'
    assert "needs who. Write /mcp:s:greet who [how]" in ergo("run", "/mcp:s:greet", code=2).stderr
    assert "no MCP server 'z'" in ergo("run", "/mcp:z:greet", code=2).stderr


@pytest.mark.parametrize(
    ("keys", "offered"),
    [
        ({"excludeTools": ["DROP"], "disabledTools": ["get_b"]}, "get_a"),
        ({"includeTools": ["get_*"], "excludeTools": ["get_a"]}, "get_b"),
        ({"includeTools": []}, ""),
        ({"toolExposure": {"get_*": "hidden", "get_a": "direct"}}, "drop get_a"),
        ({"exposure": "hidden", "toolExposure": {"get_*": "codemode"}}, "get_a get_b"),
    ],
)
def test_an_entry_may_hide_tools(ergo, keys, offered):
    write_servers(ergo.config / "mcp.json", s={"command": "x", **keys})
    config = host(ergo).mcp.configs["s"]
    assert list(filter(config.offers, ("drop", "get_a", "get_b"))) == offered.split()
    write_servers(ergo.cwd / ".mcp.json", s={"toolExposure": {"drop": "hidden"}})
    assert not host(ergo).mcp.configs and "only some tools" in host(ergo).warnings[0]


def test_roots_and_short_keys(ergo):
    entry = {"command": "x", "args": ["${DB_PASS}", "${STAGE}"], "ergo": {"roots": ["~/a", "b"]}}
    write_servers(ergo.config / "mcp.json", s=entry)
    config = host(ergo, DB_PASS="hunter2", STAGE="production").mcp.configs["s"]
    assert (config.roots, config.secrets) == ([f"{ergo.home}/a", "b"], ["hunter2"])


def test_a_run_with_no_servers_imports_no_sdk_and_keeps_its_state_private(ergo, model):
    model.will(says("Hello."))
    done = ergo("run", "Hi.", env={"PYTHONPROFILEIMPORTTIME": "1"})  # chief-agent has mcp:*
    imported = {line.rpartition("| ")[2].strip() for line in done.stderr.splitlines()}
    assert "ergo_runtime" in imported and not imported & {"mcp", "mcp_types", "acp", "pydantic"}
    assert not (ergo.config / "ergo").stat().st_mode & 0o077
