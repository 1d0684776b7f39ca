"""What `ergo sync` chooses, and how it treats the files around it."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from .sync_kit import EVERY_TARGET, agent, write

RECORD = ".pi/ergo.sync.json"
PROJECT = {
    "agents/boss.md": agent("read, bash, edit, write, subagent", role="sub", delegates="aide"),
    "agents/aide.md": agent(),
    "skills/tidy/SKILL.md": "---\ndescription: Tidies.\n---\nTidy up.\n",
    "skills/tidy/notes/more.md": "More.\n",
    "prompts/templates/go.md": "Go: $ARGUMENTS\n",
}
# Dies as the numbered file is about to be put in place.
DYING = """
import os, sys
from ergo_cli.main import main
left, replace = int(sys.argv.pop(1)), os.replace
def dying(*paths):
    global left
    left -= 1
    os._exit(9) if left < 0 else replace(*paths)
os.replace = dying
main()
"""


def tree(folder, times=False):
    return {
        str(path.relative_to(folder)): (path.read_bytes(), times and path.stat().st_mtime_ns)
        for path in folder.rglob("*")
        if path.is_file()
    }


def sync(ergo, *more, targets="claude", code=0):
    return json.loads(ergo("sync", "--target", targets, "--json", *more, code=code).stdout)


@pytest.fixture
def project(ergo):
    write(ergo.cwd, PROJECT)
    return ergo.cwd


def test_a_sync_changes_neither_the_list_nor_trust_and_a_second_changes_nothing(ergo, project):
    ergo("trust")
    listed, before = ergo("list", "--json").stdout, tree(project, times=True)
    assert '"trusted": false' not in listed
    assert (
        len(sync(ergo, "--check", "--allow-widening", targets=EVERY_TARGET, code=1)["written"])
        == 27
    )
    assert tree(project, times=True) == before
    assert "27 written" in ergo("sync", "--target", EVERY_TARGET, "--allow-widening").stdout
    after = tree(project, times=True)
    assert len(sync(ergo, "--allow-widening", targets=EVERY_TARGET)["unchanged"]) == 27
    sync(ergo, "--check", "--allow-widening", targets=EVERY_TARGET)
    assert tree(project, times=True) == after and ergo("list", "--json").stdout == listed


def test_stale_files_go_but_only_those_of_the_targets_named(ergo, project):
    sync(ergo, targets="claude, Gemini")
    shutil.rmtree(project / "skills")
    stale = [".claude/skills/tidy/SKILL.md", ".claude/skills/tidy/notes/more.md"]
    assert sync(ergo, "--check", code=1)["removed"] == stale
    assert sync(ergo)["removed"] == stale
    assert not (project / ".claude/skills").exists()
    assert (project / ".gemini/skills/tidy/SKILL.md").exists()


def test_edited_and_foreign_files_are_never_touched_but_crlf_is_no_edit(ergo, project):
    sync(ergo)
    boss, aide = project / ".claude/agents/boss.md", project / ".claude/agents/aide.md"
    boss.write_bytes(b"\xef\xbb\xbf" + boss.read_bytes().replace(b"\n", b"\r\n"))
    sync(ergo, "--check")
    mine = {
        ".claude/agents/aide.md": aide.read_text() + "Mine.",
        ".claude/commands/new.md": "Mine.",
    }
    mine |= {".claude/skills/tidy/SKILL.md": "Mine.", ".claude/agents/x.md": agent(name="extra")}
    write(project, mine)
    write(project, {"agents/aide.md": agent("ls"), "agents/boss.md": agent("grep")})
    write(project, {"prompts/templates/new.md": "New.", "agents/extra.md": agent()})
    shutil.rmtree(project / "skills")
    for _ in range(2):
        errors = sync(ergo, code=1)["errors"]
        assert len(errors) == 4 and all(any(name in e for e in errors) for name in mine)
    assert all((project / name).read_text() == text for name, text in mine.items())
    assert (project / ".claude/skills/tidy/notes/more.md").exists() and "Grep" in boss.read_text()


def test_a_source_in_the_targets_folder_stays_as_it_is_and_reaches_the_others(ergo):
    files = {".claude/agents/deep/r.md": "---\nname: rev\ntools: Read\ncolor: red\n---\nReview."}
    files |= {".agents/skills/s/SKILL.md": "Do.", ".claude/commands/c.md": "Run !`ls`"}
    write(ergo.cwd, files)
    (ergo.cwd / ".claude/skills").mkdir()
    (ergo.cwd / ".claude/skills/s").symlink_to("../../.agents/skills/s")
    assert sync(ergo, targets="claude,gemini")["written"] == [
        *(".gemini/agents/rev.md", ".gemini/commands/c.toml", ".gemini/skills/s/SKILL.md")
    ]
    assert all((ergo.cwd / name).read_text() == text for name, text in files.items())


def test_a_broken_source_removes_nothing_but_a_narrowed_agent_does_not_linger(ergo, project):
    sync(ergo, "--allow-widening", targets="claude,codex")
    write(project, {"agents/aide.md": "---\ntools: [read\n---\n", "agents/boss.md": agent()})
    report = sync(ergo, "--allow-widening", targets="claude,codex", code=1)
    assert "agents/aide.md:2" in report["errors"][0]
    assert report["kept"] == [".claude/agents/aide.md"]
    assert report["removed"] == [".codex/agents/boss.toml"]
    assert (project / ".claude/agents/aide.md").exists()


def test_a_root_or_one_closure_is_chosen_and_the_users_own_agents_never(ergo, project):
    write(ergo.config, {"agents/private.md": agent()})
    write(project, {"agents/other.md": agent(), "elsewhere/agents/far.md": agent()})

    def agents(*more):
        sync(ergo, *more)
        return sorted(path.stem for path in project.glob(".claude/agents/*"))

    assert agents() == ["aide", "boss", "other"]
    assert agents("-a", "boss") == ["aide", "boss"]
    assert agents("--root", "elsewhere") == ["far"]
    assert agents("-a", "scout") == ["scout"] and (project / ".claude/commands/scout.md").exists()
    assert (
        "no agent 'private'" in ergo("sync", "--target", "claude", "-a", "private", code=2).stderr
    )


def test_the_projects_packages_are_written_and_a_missing_one_stops_the_sync(ergo, tmp_path):
    write(tmp_path, {"ours/agents/ours.md": agent(), "mine/agents/mine.md": agent()})
    ergo("install", tmp_path / "ours", "--project", "--yes")
    ergo("install", tmp_path / "mine", "--yes")
    assert sync(ergo)["written"] == [".claude/agents/ours.md"]
    shutil.rmtree(ergo.config)
    assert "Run `ergo install`" in ergo("sync", "--target", "claude", code=2).stderr
    assert (ergo.cwd / ".claude/agents/ours.md").exists()


def test_bad_usage_exits_2(ergo):
    assert "Did you mean 'claude'" in ergo("sync", "--target", "cluade", code=2).stderr
    assert "nothing to sync" in ergo("sync", "--target", "claude", code=2).stderr
    assert tree(ergo.cwd) == {}


@pytest.mark.parametrize(
    "name", ["agents/aide.md", ".claude/agents/../../agents/aide.md", "/etc/x", ".pi/settings.json"]
)
def test_a_record_that_lists_another_place_is_refused(ergo, project, name):
    write(project, {RECORD: json.dumps({"version": 1, "files": {name: "0"}})})
    before = tree(project)
    assert "where sync never writes" in ergo("sync", "--target", "claude", code=2).stderr
    assert tree(project) == before


def test_nothing_is_written_or_deleted_through_a_link(ergo, project):
    sync(ergo, "--allow-widening", targets="cursor")
    (project / ".cursor/skills").rename(ergo.home / "skills")
    (project / ".cursor/skills").symlink_to(ergo.home / "skills")
    (project / ".cursor/agents/boss.md").rename(ergo.home / "boss.md")
    (project / ".cursor/agents/boss.md").symlink_to(ergo.home / "boss.md")
    (project / ".gemini").symlink_to(ergo.home)
    shutil.rmtree(project / "skills")
    write(project, {"agents/boss.md": agent("read, bash")})
    before = tree(ergo.home)
    assert len(sync(ergo, "--allow-widening", targets="cursor,gemini", code=1)["errors"]) == 3
    assert tree(ergo.home) == before


@pytest.mark.parametrize("survived", [1, 3, 5])
def test_the_next_sync_finishes_a_killed_one(ergo, project, tmp_path, survived):
    sync(ergo)
    (project / "prompts/templates/go.md").rename(project / "prompts/templates/run.md")
    write(project, {f"agents/{name}.md": agent("ls") for name in ("aide", "boss", "new")})
    argv = [sys.executable, "-c", DYING, str(survived), "sync", "--target", "claude"]
    assert subprocess.run(argv, cwd=project, env=ergo.env).returncode == 9
    (project / "agents/new.md").unlink()
    write(project, {"agents/aide.md": agent("grep")})
    assert ".claude" not in ergo("list", "--json").stdout
    sync(ergo)
    fresh = shutil.copytree(project, tmp_path / "fresh", ignore=shutil.ignore_patterns(".*"))
    ergo("sync", "--target", "claude", cwd=fresh)
    assert tree(project / ".claude") == tree(fresh / ".claude")
    assert (project / RECORD).read_text() == (fresh / RECORD).read_text()


def test_two_syncs_at_once_both_reach_the_record(ergo, project):
    write(project, {f"agents/a{number}.md": agent() for number in range(200)})
    runs = [
        subprocess.Popen([*ergo.argv, "sync", "--target", target], cwd=project, env=ergo.env)
        for target in ("claude", "gemini")
    ]
    assert [run.wait() for run in runs] == [0, 0]
    assert len(json.loads((project / RECORD).read_text())["files"]) == 2 * 205


def test_a_record_of_version_1_opens_and_a_later_one_is_refused(ergo, project):
    sample = (Path(__file__).parent / "samples/sync-record-1.json").read_text()
    write(project, {RECORD: sample, ".claude/commands/old.md": "Old.\n"})
    assert sync(ergo)["removed"] == [".claude/commands/old.md"]
    write(project, {RECORD: '{"version": 2}'})
    assert "Upgrade Ergo" in ergo("sync", "--target", "claude", code=2).stderr


def test_a_plugin_holds_what_sync_writes_and_is_reproducible(ergo, project):
    write(project, {"LICENSE": "Terms.\n"})
    build = ("package", "-agent", "boss", "--format", "claude-plugin", "-version", "1.2.3")
    assert "Dropped its delegates" in ergo(*build).stderr
    ergo(*build, "-output", "again", env={"PYTHONHASHSEED": "7"})
    sync(ergo)
    plugin = tree(project / "dist/boss")
    assert plugin == tree(project / "again")
    manifest = json.loads(plugin.pop(".claude-plugin/plugin.json")[0])
    assert manifest == {"name": "boss", "version": "1.2.3", "description": "Helps."}
    assert plugin.pop("LICENSE") and plugin == tree(project / ".claude")
    assert "already exists" in ergo(*build, code=2).stderr
    assert "not a plugin's name" in ergo(*build, "-name", "@a/b", code=2).stderr
    assert "not an archive" in ergo(*build, "--archive", code=2).stderr
