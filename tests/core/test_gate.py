import random
import subprocess

import pytest

from ergo_runtime import InputError, Policy, tool
from ergo_runtime.events import ToolStarted
from ergo_runtime.testing import call

from .kit import play, write_agent


@tool(name="shell", runs="command")
def pretend_shell(command: str) -> str:
    return "ran"


def verdict(root, attempt, mode="default", tools=(), **rules):
    names = ", ".join(["read, write, edit, grep, ls, shell", *(t.__name__ for t in tools)])
    write_agent(root, "agent", role="meta", tools=names)
    played = play(
        root, [attempt, "ok"], policy=Policy(mode, **rules), tools=[pretend_shell, *tools]
    )
    if played.result.status == "paused":
        return "ask"
    if played.of(ToolStarted):
        return "run"
    assert played.tool_results[0].details == {"withheld": True}
    return "deny"


def read(path):
    return call("read", path=path)


def write(path):
    return call("write", path=path, content="x")


def shell(command):
    return call("shell", command=command)


@pytest.mark.parametrize(
    ("declared", "expected"),
    [
        ({"tier": "read_only"}, "run run run run"),
        ({"tier": "reversible"}, "deny ask run run"),
        ({"tier": "external"}, "deny ask ask run"),
        ({"tier": "irreversible"}, "deny ask ask run"),
        ({}, "deny ask ask run"),
    ],
)
def test_each_tier_in_each_mode(root, declared, expected):
    ran = []

    @tool(**declared)
    def act() -> None:
        ran.append(1)

    modes = ("plan", "default", "acceptEdits", "bypassPermissions")
    assert [verdict(root, call("act"), mode, [act]) for mode in modes] == expected.split()
    assert {verdict(root, call("act"), m, [act], allow=["act"], deny=["ACT"]) for m in modes} == {
        "deny"
    }
    assert len(ran) == expected.count("run")


def test_an_allow_rule_does_not_open_plan_mode(root):
    assert verdict(root, write("a"), "plan", allow=["write"]) == "deny"


@pytest.mark.parametrize(
    "path",
    [
        ".env",
        "sub/../.env",
        "link",
        "api/.env.local",
        ".ENV",
        "tls/a.pem",
        ".git/config",
        "../app2/a",
        "out/a",
        "/",
    ],
)
def test_p4_secrets_and_files_outside_ask(root, workspace, path):
    (workspace / "link").symlink_to(".env")
    (workspace / "out").symlink_to(workspace.parent / "app2")
    assert verdict(root, read(path), "acceptEdits") == "ask"
    assert verdict(root, read(path), allow=["read", "read(**)"]) == "ask"
    assert verdict(root, write(path), "acceptEdits") == "ask"


@pytest.mark.parametrize(
    "path", [".env.example", "environment.py", "id_rsa.pub", "a/../b", "keys.md"]
)
def test_ordinary_files_are_read_without_asking(root, path):
    assert verdict(root, read(path), "plan") == "run"


@pytest.mark.parametrize(
    "path", [".git/hooks/pre-commit", ".pi/settings.json", "a/AGENTS.md", "agents/new.md"]
)
def test_configuration_is_not_an_ordinary_edit(workspace, path):
    assert verdict(workspace, write(path), "acceptEdits", allow=["write", "write(**)"]) == "ask"
    assert verdict(workspace, write(path), allow=[f"write({path})"]) == "run"


@pytest.mark.parametrize(
    "attempt",
    [
        read("a/notes.txt"),
        read("link"),
        read("A/../a/NOTES.txt"),
        write("a/notes.txt"),
        call("grep", pattern="x", path="link"),
    ],
)
@pytest.mark.parametrize(
    "rule", ["read(notes.txt)", "read(a)", "Read(./a/**)", "read(**/*.txt)", "read(*.txt)"]
)
def test_p4_a_denied_file_is_denied_under_every_name(root, workspace, attempt, rule):
    (workspace / "link").symlink_to("a/notes.txt")
    assert verdict(root, attempt, "bypassPermissions", deny=[rule]) == "deny"


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("docs/a.md", "run"),
        ("docs/x/b.md", "run"),
        ("docs2/a.md", "ask"),
        ("docs/../a.md", "ask"),
        ("docs/out/a", "ask"),
        ("x/docs/a.md", "ask"),
    ],
)
def test_an_allowed_folder_is_that_folder_alone(root, workspace, path, expected):
    (workspace / "docs").mkdir()
    (workspace / "docs/out").symlink_to(workspace)
    assert verdict(root, write(path), allow=["write(docs/**)"]) == expected


def test_a_rule_can_open_a_named_place_outside(root, tmp_path):
    assert verdict(root, read("../lib/a.py"), allow=[f"read({tmp_path}/lib/**)"]) == "run"


def test_denying_write_also_denies_edit(root):
    edit = call("edit", path="a", edits=[{"oldText": "a", "newText": "b"}])
    assert verdict(root, edit, "acceptEdits", deny=["write(a)"]) == "deny"


@pytest.mark.parametrize(
    "command", ["git diff", "git  diff --stat", "git diff 'a; b' \"c d\"", "git diff HEAD~1 *.py\n"]
)
def test_an_allow_rule_matches_one_plain_command(root, command):
    assert verdict(root, shell(command), allow=["shell(git diff *)"]) == "run"


@pytest.mark.parametrize(
    "command",
    [
        *(
            "git difftool",
            "git diff; rm x",
            "git diff && rm x",
            "git diff | sh",
            "git diff > f",
            "git diff\nrm x",
        ),
        *(
            "git diff $(rm x)",
            'git diff "`rm x`"',
            "git diff <(rm x)",
            "A=1 git diff",
            "git diff 'x",
            "git diff & rm x",
        ),
        *("'git diff' x", "git diff # '\nrm x #'", "git diff \\' ; rm x \\'"),
    ],
)
def test_an_allow_rule_matches_nothing_more(root, command):
    assert verdict(root, shell(command), allow=["shell(git diff *)"]) == "ask"


@pytest.mark.parametrize(
    "command",
    [
        "rm x",
        "rm",
        "ls && rm x",
        "(rm x)",
        "echo $(rm x)",
        "A=1 rm x",
        "sh -c 'rm x'",
        "/bin/rm x",
        "r\\m\tx",
        "ls\nrm x",
    ],
)
def test_a_deny_rule_finds_its_command_anywhere_in_the_line(root, command):
    assert verdict(root, shell(command), "bypassPermissions", deny=["shell(rm:*)"]) == "deny"


def test_a_deny_rule_leaves_other_words_alone(root):
    assert verdict(root, shell("rmdir form"), "bypassPermissions", deny=["shell(rm *)"]) == "run"


def test_no_line_that_a_rule_allows_makes_bash_run_a_second_command(root, workspace):
    dice, allowed = random.Random(3), 0
    pieces = [*"'\"\\;&|`$()#<>{}\n ", "$(", " touch hit ", " touch hit ", "' '", '" "', "a"]
    for _ in range(600):
        command = "echo " + "".join(dice.choices(pieces, k=dice.randint(1, 5)))
        if verdict(root, shell(command), allow=["shell(echo *)"]) == "run":
            allowed += 1
            subprocess.run(["bash", "-c", command], capture_output=True)
            assert not list(workspace.iterdir()), command
    assert allowed > 20


@pytest.mark.parametrize("rule", ["bash(git", "bash()", "", "a b"])
def test_a_malformed_rule_is_refused(rule):
    with pytest.raises(InputError, match="not a rule"):
        Policy(deny=[rule])


@pytest.mark.parametrize("rule", ["read(*.{csv,json})", "read(a, b)", 'read("a")', "read(x\\)"])
def test_a_path_rule_that_would_match_nothing_is_refused(rule):
    with pytest.raises(InputError, match="would match no file"):
        Policy(deny=[rule])


def test_a_deny_rule_for_a_misspelt_tool_is_refused(root):
    with pytest.raises(InputError, match="Did you mean 'read'"):
        verdict(root, read("a"), deny=["raed(a)"])


def test_brackets_in_a_denied_path_stand_for_themselves(root):
    assert verdict(root, read("app/[id]/page.ts"), deny=["read(app/[id]/**)"]) == "deny"


def test_a_path_rule_that_is_no_valid_glob_is_taken_as_written(root):
    rules = ["write(app/[user-id]/**)", "write(*\\/a)"]
    named, other = (call("write", path=f"app/{to}/a", content="") for to in ("[user-id]", "u"))
    assert verdict(root, named, deny=rules) == "deny"
    assert [verdict(root, made, allow=rules) for made in (named, other)] == ["run", "ask"]
    with pytest.raises(InputError, match="not a rule"):
        Policy(deny=["write(a\0/b)"])


def test_a_leading_slash_also_denies_in_the_workspace(root):
    made = call("write", path="docs/a.md", content="")
    assert verdict(root, made, deny=["Edit(/docs/**)"]) == "deny"
    assert verdict(root, made, deny=["Edit(//docs/**)"], allow=["write(/docs/**)"]) == "ask"


def test_a_hosts_tool_gets_the_very_paths_that_were_judged(root, tmp_path):
    @tool(tier="read_only", reads="paths")
    def peek(paths: list[str]) -> str:
        return " ".join(paths)

    assert verdict(root, call("peek", paths=["a", ".env"]), tools=[peek]) == "ask"
    played = play(root, [call("peek", paths=["a"]), "ok"], tools=[peek, pretend_shell], cwd=root)
    assert played.tool_results[0].text == str(root.resolve() / "a")
