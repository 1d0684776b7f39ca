import json
from pathlib import Path

import pytest

from ..core.kit import write_agent
from ..core.test_skills import write
from .models import calls, says

CORPUS = Path(__file__).parents[3] / "shared" / "corpus"
PROJECT_FOLDERS = [
    ".pi/agents",
    ".claude/agents/a/b",
    ".github/agents",
    ".opencode/agent",
    ".opencode/agents",
    ".gemini/agents",
]


def listed(ergo, *flags):
    return {row["name"]: row for row in json.loads(ergo("list", "--json", *flags).stdout)}


def test_every_harness_folder_is_found_and_needs_trust(ergo, model):
    for number, folder in enumerate(PROJECT_FOLDERS):
        write(ergo.cwd / folder / f"a{number}.md", f"---\ndescription: x\n---\nI am {number}.")
    assert {f"a{number}" for number in range(6)} <= listed(ergo).keys()
    assert ".claude/agents" in ergo("run", "Go.", "-a", "a1", code=2).stderr
    ergo("trust")
    model.will(says())
    ergo("run", "Go.", "-a", "a1")
    assert "I am 1." in model.system()
    write(ergo.cwd / ".claude/commands/new.md", "A new command.")
    assert "changed since" in ergo("run", "Go.", "-a", "a1", code=2).stderr


def test_a_name_resolves_in_root_project_user_suite_order(ergo):
    places = [ergo.cwd / "r", ergo.cwd, ergo.cwd / ".claude", ergo.config]
    for path in [write_agent(place, "scout") for place in places]:
        write_agent(ergo.cwd / "r", "other")
        assert json.loads(ergo("show", "scout", "--root", "r", "--json").stdout)["path"] == str(
            path
        )
        path.unlink()
    assert "suite" in listed(ergo)["scout"]["path"]


def test_skills_templates_and_instructions_of_the_user_and_the_project(ergo, model):
    skills = [
        ergo.config / "skills",
        ergo.home / ".agents/skills",
        *(ergo.cwd / f / "skills" for f in (".pi", ".agents", ".claude")),
    ]
    for number, folder in enumerate(skills):
        write(folder / f"s{number}/SKILL.md", f"---\ndescription: Skill {number}.\n---\n")
    for number, folder in enumerate(
        [ergo.config / "prompts", ergo.cwd / ".pi/prompts", ergo.cwd / ".claude/commands"]
    ):
        write(folder / f"t{number}.md", f"Template {number}: $1")
    write(ergo.config / "AGENTS.md", "Mine.")
    write(ergo.cwd.parent / "CLAUDE.md", "Above.")
    write(ergo.cwd / "AGENTS.md", "Here.")
    write(ergo.cwd / "CLAUDE.md", "Not this.")
    names = {*(f"/skill:s{n}" for n in range(5)), "/t0", "/t1", "/t2", "/review", "/outline"}
    assert names <= listed(ergo, "--commands").keys()

    model.will(says(), says())
    assert "not trusted" in ergo("run", "/t2 x", code=2).stderr
    ergo("run", "/t0 x")
    assert "Skill 1." in model.system() and "Skill 2." not in model.system()
    ergo("run", "-", "--trust", input="/t2 y")
    system = model.system(1)
    assert model.last_text() == "Template 2: y" and "Skill 4." in system
    assert system.index("Mine.") < system.index("Above.") < system.index("Here.")
    assert "Not this." not in system


def test_the_default_suites_skill_can_be_read_from_anywhere(ergo, model):
    path = listed(ergo, "--commands")["/skill:writing-ergo-agents"]["path"]
    model.will(calls("read", path=path), says())
    ergo("run", "/review", "--permission-mode", "plan")
    assert "the uncommitted changes" in model.requests[0].body["messages"][1]["content"]
    assert "exact allowlist" in model.last_text()


def test_settings_map_a_foreign_model(ergo, model):
    write_agent(ergo.config, "quick", model="Haiku")
    model.will(says(), says())
    ergo("run", "Go.", "-a", "quick")
    write(ergo.config / "settings.json", '{"ergo": {"modelHints": {"haiku": "openai-chat/small"}}}')
    ergo("run", "Go.", "-a", "quick")
    assert [request.body["model"] for request in model.requests] == ["m", "small"]


def test_among_many_agents_a_run_always_gets_todays_file(ergo, model):
    for number in range(60):
        write_agent(ergo.config, f"a{number}", "Old.")
    model.will(*[says()] * 3)
    ergo("run", "Go.", "-a", "a7")
    ergo("run", "Go.", "-a", "a7")
    write(ergo.config / "agents/a8.md", "---\nname: scout\ndescription: x\n---\nNew.")
    ergo("run", "Go.", "-a", "scout")
    assert ["Old." in model.system(1), "New." in model.system(2)] == [True, True]
    write(ergo.config / "agents/a9.md", "---\nname: worker\ntools: [read\n---\n")
    assert "a9.md" in ergo("run", "Go.", "-a", "worker", code=2).stderr
    assert "worker" not in listed(ergo)


def test_show_explains_each_translation_and_what_was_dropped(ergo):
    header = "tools: Glob, Bash(git diff:*), WebFetch(domain:a.com), Task(scout)"
    header += "\nmodel: opus\nhooks: {a: b}"
    write(ergo.cwd / ".claude/agents/a.md", f"---\nname: Code Helper\n{header}\n---\nBody.")
    text = ergo("show", "code-helper").stdout
    for part in (
        "line 3   Glob is find.",
        "Scoped     bash(git diff *)",
        "WebFetch is dropped",
        "'opus' is a hint",
        "'hooks' does nothing",
    ):
        assert part in text
    assert ergo("show", "code-helper", "--graph").stdout == "code-helper (sub)\n└── scout (meta)\n"
    assert "-->" in ergo("show", "code-helper", "--graph", "--format", "mermaid").stdout


def test_a_collection_with_no_agents_folder_is_a_root(ergo):
    write(ergo.cwd / "c/categories/db.md", "---\nname: db\ndescription: x\n---\n")
    write(ergo.cwd / "c/docs/page.md", "---\ntitle: Page\ndescription: x\n---\n")
    write(ergo.cwd / "c/plugins/p/commands/go.md", "---\ndescription: x\nmodel: opus\n---\n")
    assert list(listed(ergo, "--root", "c")) == ["db"]
    assert list(listed(ergo, "--root", "c", "--commands")) == ["/go"]


def test_a_pi_manifest_chooses_the_files(ergo):
    for name in ("one", "two"):
        write(ergo.cwd / f"p/team/{name}.md", "---\ndescription: x\n---\n")
    write(
        ergo.cwd / "p/package.json", '{"pi": {"subagents": {"agents": ["./team", "!**/two.md"]}}}'
    )
    assert list(listed(ergo, "--root", "p")) == ["one"]
    write(ergo.cwd / "p/package.json", '{"pi": {"agents": ["../*.md"]}}')
    assert "leads out" in ergo("list", "--root", "p", code=2).stderr


# Written from the formats' table, apart from the product's own.
MEANS = {
    "read": "read read_file read_many_files read/readfile",
    "write": "write write_file edit createfile",
    "edit": "edit multiedit replace edit/editfiles",
    "bash": "bash run_shell_command shell execute runcommands execute/runinterminal",
    "grep": "grep grep_search search codebase search/codebase",
    "find": "find glob search codebase search/codebase",
    "ls": "ls list_directory",
    "todo": "todo todowrite",
    "subagent": "task agent agent/runsubagent",
}


@pytest.mark.skipif(not CORPUS.is_dir(), reason="needs the corpus of public agent files")
def test_every_corpus_file_matches_its_label(tmp_path):
    from ergo_runtime.resources.profile import slug
    from ergo_runtime.resources.root import Root

    for number, line in enumerate((CORPUS / "expected.jsonl").read_text().splitlines()):
        label = json.loads(line)
        source = CORPUS / label["path"]
        write(tmp_path / f"{number}/agents" / source.name, source.read_bytes().decode())
        [profile] = Root(tmp_path / str(number)).profiles
        assert profile.name == slug(label["name"])
        assert profile.description.startswith(label["description"] or "")
        names = {name.partition("(")[0].lower() for name in label["tools"] or ()}
        denied = {name.lower() for name in label["tools_denied"]}
        assert not denied & profile.grants.keys(), source
        if (
            label["tools"] is not None
            and "tools-map" not in label["quirks"]
            and "*" not in names - denied
        ):
            meant = {tool for tool, forms in MEANS.items() if names & set(forms.split())}
            if profile.source.dialect != "copilot" and not names & {"write", "write_file"}:
                meant.discard("write")
            assert profile.grants.keys() & MEANS.keys() == meant, source


def test_in_a_collection_a_translation_gives_way_to_the_original(ergo):
    original = write_agent(ergo.cwd / "c/.claude", "db")
    write_agent(ergo.cwd / "c/docs/ja/.claude", "db", description="データベース")
    done = ergo("list", "--root", "c", "--json")
    assert json.loads(done.stdout)[0]["path"] == str(original) and "docs/ja" in done.stderr
    assert "docs/ja/.claude/agents/db.md:1" in ergo("check", "c").stdout
    assert "docs/ja" in (shown := ergo("install", "c", "--dry-run")).stdout + shown.stderr


def test_the_index_keeps_a_denied_delegate_out(ergo, model):
    for number in range(60):
        write_agent(ergo.config, f"a{number}")
    write_agent(
        ergo.config,
        "lead",
        role="sub",
        tools="subagent",
        delegates="a1, a2",
        disallowedTools="Agent(a1)",
    )
    model.will(says(), says())
    for number in range(2):
        ergo("run", "Go.", "-a", "lead")
        assert "- a1:" not in json.dumps(model.requests[number].body["tools"])


def test_a_skills_hidden_script_is_part_of_what_is_trusted(ergo, model):
    write(ergo.cwd / ".claude/skills/s/SKILL.md", "Run .go.sh.")
    ergo("trust")
    write(ergo.cwd / ".claude/skills/s/.go.sh", "true")
    assert "changed since" in ergo("run", "/skill:s", code=2).stderr


def test_an_installed_collection_goes_through_every_command(ergo, model):
    write_agent(
        ergo.home / "collection/plugins/p", "auditor", "Audit.", tools="Read, Bash(git diff:*)"
    )
    write_agent(ergo.home / "collection/plugins/p", "other")
    ergo("install", ergo.home / "collection", "--agent", "auditor", "--yes")
    ergo("package", "-agent", "auditor")
    ergo("check", "dist/auditor")
    ergo("verify", "dist/auditor")
    assert "--project" in ergo("sync", "--target", "claude").stderr
    assert [path.name for path in (ergo.cwd / ".claude/agents").iterdir()] == ["auditor.md"]
    model.will(says())
    ergo("run", "Go.", "-a", "auditor")
    assert "Audit." in model.system() and model.tools() == ["bash", "read"]
