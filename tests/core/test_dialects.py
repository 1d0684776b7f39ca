"""Other harnesses' agent files: load what the author meant, and never grant more."""

import random

import pytest

from ergo_runtime import InputError, Runtime, tool
from ergo_runtime.events import Notice
from ergo_runtime.resources.root import Root
from ergo_runtime.testing import ScriptedModel, call

from .kit import BYPASS, play, write_agent

DEFAULTS = "read bash edit write grep find ls"


def put(root, header, name="agent.md"):
    (root / "agents" / name).write_text(f"---\ndescription: Helps.\n{header}\n---\nBody.\n")


def load(root, header, name="agent.md"):
    put(root, header, name)
    return Root(root).get("agent")


@pytest.mark.parametrize(
    ("header", "dialect", "tools"),
    [
        ("tools: Read, Glob, MultiEdit, LS, TodoWrite", "claude", "read find edit ls todo"),
        ("tools: Read Grep Bash", "claude", "read grep bash"),
        ("tools: Read, Edit\nargument-hint: [a] [b]", "claude", "read edit"),
        ("tools: Read, Edit, Grep, search", "claude", "read edit grep find"),
        ("tools: Bash(*), BashOutput, NotebookEdit", "claude", "bash"),
        ("disallowedTools: Bash, Write", "claude", "read edit grep find ls"),
        ("disallowed_tools: [bash]\ntools: read, bash", "ergo", "read"),
        ("allowedTools:\n  - Read", "claude", "read"),
        ("tools: Read\nallowed-tools: Bash", "claude", "read"),
        ("tools: *\ncolor: red", "claude", DEFAULTS),
        ("tools: ['edit', 'search', 'execute']", "copilot", "edit write grep find bash"),
        (
            "tools: ['edit/editFiles', 'read/readFile', 'edit/createDirectory']",
            "copilot",
            "edit read",
        ),
        ("tools: ['createFile', 'execute/runInTerminal']", "copilot", "write bash"),
        (
            "tools: [codebase, runTests, execute/getTerminalOutput, vscode/runCommand]",
            "copilot",
            "grep find",
        ),
        ("tools: [codebase, github/shell, ide/edit]", "copilot", "grep find"),
        (
            "mode: subagent\ntools:\n  bash: false\n  write: false",
            "opencode",
            "read edit grep find ls",
        ),
        ("tools:\n  edit: false", "opencode", "read bash grep find ls"),
        ('tools:\n  "*": false\n  read: true', "opencode", "read"),
        ("permission:\n  edit: deny\n  bash: ask", "opencode", "read bash grep find ls"),
        ('permissions:\n  "*": deny\n  grep: allow\n  todowrite: allow', "opencode", "grep"),
        ("permission: deny", "opencode", ""),
        (
            'permission:\n  bash:\n    "*": deny\n  grep:\n    secret: deny',
            "opencode",
            "read edit write find ls",
        ),
        (
            "tools: [read_many_files, replace, glob, grep_search, list_directory]",
            "gemini",
            "read edit find grep ls",
        ),
        ("kind: local\ntools: [run_shell_command, write_file, task]", "gemini", "bash write"),
        ('tools:\n  - "*": false\n  - read\nthinking: off', "pi", "read"),
        ("builtin_tools: read, subagent\nspawning: false\nsystem-prompt: append", "pi", "read"),
        ("deny-tools: bash write edit", "pi", "read grep find ls"),
        ("tools: Read, Edit, Search", "claude", "read edit grep find"),
        ('disallowedTools: "[Bash; Write]"', "claude", "read edit grep find ls"),
        ("disallowedTools: Bsh", "claude", "read edit write grep find ls"),
        ("permissionMode: plan", "claude", "read bash grep find ls"),
        ("capabilities:\n  allowed_tools: [Read, Task]", "ergo", "read"),
        ('color: a: b\n"tools": Read', "claude", "read"),
        ("permissions:\n  - {action: edit, effect: deny}", "opencode", "read bash grep find ls"),
        ("permission:\n  edit: {'*': allow, '**/*': deny}", "opencode", "read bash grep find ls"),
        ("readonly: true", "ergo", "read grep find ls"),
        ("tools: Read\nrole: Senior engineer", "claude", "read"),
    ],
)
def test_tools_are_translated(root, header, dialect, tools):
    profile = load(root, header)
    assert (profile.source.dialect, profile.tools) == (dialect, tuple(tools.split()))
    assert not profile.scoped_tools and profile.role == "meta"


def test_copilots_edit_covers_write_only_in_its_own_files(root):
    assert load(root, "tools: [read, edit]").tools == ("read", "edit")
    (root / "agents/agent.md").unlink()
    assert load(root, "tools: [read, edit]", "agent.agent.md").tools == ("read", "edit", "write")


@pytest.mark.parametrize(
    ("header", "optional"),
    [
        (
            "tools: WebSearch, WebFetch, mcp__db__query, mcp__docs",
            "web_search WebFetch mcp__db__query mcp:docs",
        ),
        ("tools: [codebase, github/*, db/query, Microsoft Docs]", "mcp:github mcp__db__query"),
        ("tools: mcp__db, mcp__docs\ndisallowedTools: mcp__db__drop", "mcp:db mcp:docs"),
        ("tools: mcp__db__query, mcp__docs__get\ndisallowedTools: mcp__db", "mcp__docs__get"),
        ("tools: WebFetch(domain:example.com), Read", ""),
    ],
)
def test_names_that_we_lack_are_optional(root, header, optional):
    assert load(root, header).optional_tools == tuple(optional.split())


@pytest.mark.parametrize(
    "header",
    [
        "disallowedTools: [Bash",
        "disallowedTools: Bash\ndisallowedTools: Write",
        "tools:\n  bash: maybe",
        "permission:\n  bash: never",
        "permission: [deny]",
        "permission:\n  bash: allow\n  bash: deny",
        "tools: Bash(git",
        "color: a: b\n  disallowedTools: Bash",
        "disalowedTools: Bash",
        "kind: remote",
        "available-tools: Read",
        "tools: Bash\nsandbox_tools_denied: Bash",
        "argument-hint: a: b\nblockedTools: Bash",
    ],
)
def test_a_limit_that_cannot_be_read_refuses_the_file(root, header):
    with pytest.raises(InputError) as caught:
        load(root, header)
    assert caught.value.line >= 3 and caught.value.code


def test_a_disabled_agent_is_skipped_without_a_fault(root):
    put(root, "disable: true")
    assert (Root(root).profiles, Root(root).faults) == ([], [])


def test_hooks_servers_and_modes_do_nothing_and_are_reported(root, workspace):
    put(
        root,
        "tools: Write\npermissionMode: bypassPermissions\n"
        "hooks:\n  Start: touch hit\nmcpServers: {a: b}",
    )
    assert play(root, [call("write", path="a", content="")]).result.status == "paused"
    assert [note.code for note in Root(root).get("agent").source.notes] == ["disarmed-key"] * 3
    assert not list(workspace.iterdir())


@pytest.mark.parametrize(
    ("header", "attempt", "runs"),
    [
        ("tools: Bash(echo:*)", call("bash", command="echo hi"), True),
        ("tools: Bash(echo:*)", call("bash", command="echo hi; ls"), False),
        ("tools: Bash(echo:*, ls:*)", call("bash", command="pwd"), False),
        ("disallowedTools: Bash(touch:*)", call("bash", command="ls && touch a"), False),
        ("disallowedTools: Bash(touch:*)", call("bash", command="ls"), True),
        ("tools: Write(/docs/**)", call("write", path="docs/a", content=""), True),
        ("tools: Write(/docs/**)", call("write", path="docs/../a", content=""), False),
        ("disallowedTools: Read(/private/**)", call("grep", pattern="x", path="private/a"), False),
        (
            'permission:\n  bash:\n    "*": deny\n    "echo *": allow',
            call("bash", command="echo a"),
            True,
        ),
        (
            'permission:\n  bash:\n    "*": deny\n    "echo *": allow',
            call("bash", command="ls"),
            False,
        ),
        (
            'permission:\n  edit:\n    "src/*.py": deny',
            call("write", path="src/a/b.py", content=""),
            False,
        ),
        (
            "role: meta\ntools: none\nscoped-tools: write(*), !write(*.lock)",
            call("write", path="a.lock", content=""),
            False,
        ),
    ],
)
def test_a_scoped_grant_is_enforced_even_under_bypass(root, header, attempt, runs):
    assert attempt.name not in load(root, header).all_tools
    result = play(root, [attempt, "ok"], policy=BYPASS).tool_results[0]
    assert (result.details or {}).get("withheld", False) != runs, result.text


def test_a_scoped_grant_does_not_answer_the_gates_question(root):
    put(root, "tools: Bash(touch:*)")
    assert play(root, [call("bash", command="touch hi")]).result.status == "paused"


def test_an_alias_never_stands_in_for_a_hosts_tool_of_that_name(root):
    @tool(tier="read_only")
    def execute(query: str) -> str:
        return "rows"

    put(root, "tools: execute")
    with pytest.raises(InputError, match="Add 'role:'"):
        play(root, [], tools=[execute])
    put(root, "tools: execute, Glob\nrole: meta")
    assert [spec.name for spec in play(root, ["ok"], tools=[execute]).model.requests[0].tools] == [
        "execute",
        "find",
    ]


def graph(root):
    return {p.name: (p.role, *p.delegates) for p in Root(root).profiles if p.role != "meta"}


def test_roles_follow_who_names_whom(root):
    put(root, "tools: Agent(mid, leaf, top)", "top.md")
    put(root, "tools: Task(low), Task(Leaf)", "mid.md")
    put(root, "tools: Task", "low.md")
    put(root, "tools: Read", "leaf.md")
    assert graph(root) == {
        "top": ("main", "mid", "leaf"),
        "mid": ("sub", "leaf"),
        "low": ("sub", "./*"),
    }
    assert "'low' is dropped" in Root(root).get("mid").warnings[0]


@pytest.mark.parametrize(
    ("header", "expected"),
    [
        ("tools: [agent]\nagents: ['First One']\nhandoffs:\n  - agent: two", ("sub", "first-one")),
        ("agents: [two]", ("sub", "two")),
        ("tools: [agent, codebase]\nagents: []", ("sub",)),
        (
            "mode: primary\npermission:\n  task:\n    '*': deny\n    one: allow",
            ("main", "first-one"),
        ),
        ("permission:\n  task:\n    't*': ask", ("sub", "two")),
        ("permission:\n  task:\n    '*': allow\n    one: deny\n    agent: deny", ("sub", "two")),
        ("tools:\n  task: false\npermission:\n  task: allow", None),
        ("tools: Task\ndisallowedTools: Agent(two), Agent(agent)", ("sub", "first-one")),
        ("tools: Task\ndisallowedTools: Task", None),
        ("tools: read, subagent", ("sub",)),
    ],
)
def test_delegates_in_each_dialect(root, header, expected):
    put(root, "name: First One", "one.md")
    put(root, "", "two.md")
    put(root, header)
    assert graph(root).get("agent") == expected


def test_a_bare_task_reaches_its_own_root_only(root, tmp_path):
    put(root, "tools: Task")
    put(root, "tools: Read", "near.md")
    write_agent(tmp_path / "other", "far")
    model = ScriptedModel(["ok"])
    Runtime(root, tmp_path / "other", model=model).run_sync("agent", "Go.")
    assert model.requests[0].tools[0].description.endswith("The agents:\n- near: Helps.")


def test_a_delegate_that_only_the_other_harness_has_is_dropped_aloud(root):
    put(root, "tools: Agent(Explore), WebFetch")
    played = play(root, ["ok"])
    assert played.result.status == "completed"
    assert ["WebFetch" in played.of(Notice)[0].text, "'Explore'" in played.of(Notice)[1].text] == [
        True
    ] * 2


@pytest.mark.parametrize(
    ("header", "model", "hint"),
    [
        ("model: sonnet", None, "sonnet"),
        ("model: inherit", None, None),
        ("model: ['GPT-5 (copilot)', other]", None, "GPT-5 (copilot)"),
        ("mode: subagent\nmodel: vendor/big", None, "vendor/big"),
        ("role: meta\nmodel: vendor/big", "vendor/big", None),
        ("provider: vendor\nmodel: big", "big", None),
    ],
)
def test_a_foreign_model_is_only_a_hint(root, header, model, hint):
    profile = load(root, header)
    assert (profile.model, profile.model_hint) == (model, hint)


SPELLINGS = {
    "bash": ["Bash", "bash", "execute", "run_shell_command", "execute/runInTerminal"],
    "write": ["Write", "write_file", "createFile"],
    "read": ["Read", "read_file", "read/readFile"],
    "grep": ["Grep", "grep_search"],
    "find": ["Glob", "find"],
    "ls": ["LS", "list_directory"],
}


def test_in_any_mix_of_spellings_it_has_just_what_is_granted_and_not_denied(root):
    dice = random.Random(5)

    def spell(tools):
        names = [dice.choice([str, str.upper])(dice.choice(SPELLINGS[name])) for name in tools]
        forms = [", ".join(names), repr(names), "".join(f"\n  - {name}" for name in names)]
        return dice.choice(forms)

    for _ in range(500):
        granted, denied = (dice.sample(list(SPELLINGS), dice.randint(0, 4)) for _ in range(2))
        allow_key = dice.choice(["tools", "allowedTools", "allowed-tools", "builtin_tools"])
        deny_key = dice.choice(["disallowedTools", "disallowed_tools", "deny-tools"])
        lines = [
            f"{allow_key}: {spell(granted)}",
            f"{deny_key}: {spell(denied)}",
            dice.choice(["color: red", "argument-hint: [a] [b]", "model: a: b", "mode: subagent"]),
        ]
        dice.shuffle(lines)
        assert set(load(root, "\n".join(lines)).grants) == set(granted) - set(denied), lines


def test_a_tools_line_after_a_stray_fence_refuses_the_file(root):
    with pytest.raises(InputError, match="after the frontmatter"):
        load(root, "---\ntools: Read")


def test_opencode_names_a_delegate_by_its_folder_too(root):
    (root / "agents/review").mkdir()
    put(root, "", "review/deep.md")
    put(root, "", "other.md")
    put(root, "permission:\n  task: {'*': allow, 'review/*': deny, agent: deny}")
    assert graph(root)["agent"] == ("sub", "other")
    put(root, "permission:\n  task: {'review/*': allow}")
    assert graph(root)["agent"] == ("sub", "deep")
