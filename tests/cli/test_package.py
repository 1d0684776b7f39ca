"""What `ergo package` builds."""

import base64
import hashlib
import json
import os
import tarfile

import pytest

from ergo_agent import SUITE
from ergo_cli.packaging.build import build_package
from ergo_runtime.resources.harness import DEFAULT_HARNESS
from ergo_runtime.resources.root import Root
from ergo_runtime.testing import call

from ..core.kit import play, write_agent


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def write_skill(root, folder, name=None):
    text = f"---\nname: {name or folder}\ndescription: Use when: asked\n---\nSteps.\n"
    return write(root / "skills" / folder / "SKILL.md", text).parent


def write_team(root):
    """Something of everything that a package can hold."""
    write_agent(root, "Lead", role="main", tools="read, subagent", delegates='"*"')
    write_agent(root, "coder", tools="edit, subagent", optional_tools="mcp:*", delegates="helper")
    write_agent(root, "helper", tools="none", system_prompt="prompts/system/own.md")
    write(root / "prompts/system/own.md", "Own.\n{{CWD}}\n")
    write(root / "prompts/templates/review.md", "Review $1.\n")
    write(root / "LICENSE.md", "Terms.\nMore terms.\n")
    write(root / "NOTICE", "Notice.\n")
    skill = write_skill(root, "deploy")
    write(skill / "scripts" / "run.sh", "#!/bin/sh\n").chmod(0o700)
    write(skill / f"données {'x' * 120}.bin", b"\xef\xbb\xbf\r\n\xff")
    for dropping in (".gitignore", ".DS_Store", "__pycache__/run.pyc", "old.orig"):
        write(skill / dropping, "*")
    return root


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def manifest_of(folder):
    return json.loads((folder / "package.json").read_bytes())


def test_the_default_suite_is_packaged_with_its_contract_and_hashes(ergo):
    write_agent(ergo.config, "scout", "From the home folder.")
    done = ergo("package", "-agent", "coding-agent")
    folder = ergo.cwd / "dist" / "coding-agent"
    manifest, files = manifest_of(folder), contents(folder)
    delegates = ["planner", "reviewer", "scout", "web-researcher", "worker"]
    del files["package.json"]
    templates = [
        f"prompts/templates/{name}.md" for name in ("implement", "outline", "review", "scout")
    ]
    assert set(files) == {"README.md", "skills/writing-ergo-agents/SKILL.md", *templates} | {
        f"{place}/{name}.md"
        for place in ("agents", "prompts/system")
        for name in ("coding-agent", *delegates)
    }
    assert manifest == {
        "name": "coding-agent",
        "version": "0.1.0",
        "description": Root(SUITE).get("coding-agent").description,
        "license": "UNLICENSED",
        "keywords": ["pi-package"],
        "files": ["README.md", "agents", "prompts", "skills"],
        "pi": {
            "agents": ["agents/*.md"],
            "skills": ["skills"],
            "prompts": ["prompts/templates/*.md"],
        },
        "ergo": {
            "formatVersion": 1,
            "entryAgent": "coding-agent",
            "agentDependencies": delegates,
            "requiredTools": [
                *("bash", "edit", "find", "git_read", "grep", "ls"),
                *("read", "subagent", "todo", "web_search", "write"),
            ],
            "optionalTools": ["generate_image", "mcp:*", "questionnaire"],
            "integrity": {
                name: f"sha256-{base64.b64encode(hashlib.sha256(data).digest()).decode()}"
                for name, data in files.items()
            },
        },
    }
    assert b"home folder" not in files["agents/scout.md"]
    assert "coding-agent (sub)\n├── scout (meta)" in done.stdout
    readme = files["README.md"].decode()
    assert "ergo run --root DIR" in readme and "must supply: `web_search`" in readme
    assert all(f"(agents/{name}.md)" in readme for name in delegates)


@pytest.mark.parametrize("form", ["-{} {}", "--{} {}", "-{}={}"])
def test_options_take_one_dash_or_two(ergo, form):
    write_agent(ergo.cwd / "root", "a")
    values = {"agent": "a", "root": "root", "output": "out/p", "name": "@team/x"}
    values |= {"version": "1.2.3-rc.1", "license": "MIT", "format": "ergo"}
    words = [word for pair in values.items() for word in form.format(*pair).split()]
    report = json.loads(ergo("package", *words, "--archive", "--json").stdout)
    manifest = manifest_of(ergo.cwd / "out/p")
    for key in ("name", "version", "license"):
        assert report[key] == manifest[key] == values[key]
    assert report["path"] == str(ergo.cwd / "out/p")
    assert report["archive"] == str(ergo.cwd / "out/team-x-1.2.3-rc.1.tgz")
    assert (report["entryAgent"], report["delegates"]) == ("a", {"a": []})


def test_the_project_comes_first_and_the_suite_fills_in(ergo):
    write(ergo.cwd / "pyproject.toml", '[tool.ergo]\nroot = "res"\ntools = "boom:tools"\n')
    write(ergo.cwd / "boom.py", "raise SystemExit('packaging ran the project')")
    write_agent(ergo.cwd / "res", "planner", "Mine.", tools="subagent", delegates="scout")
    assert "From the default suite: scout\n" in ergo("package", "-agent", "planner").stdout
    assert "Mine." in (ergo.cwd / "dist/planner/agents/planner.md").read_text()
    ergo("package", "-agent", "chief-agent")
    assert "Mine." not in (ergo.cwd / "dist/chief-agent/agents/planner.md").read_text()


def test_l4_an_unneeded_broken_file_and_profile_warnings_are_shown(ergo):
    write_agent(ergo.cwd, "a", colour="red")
    write_agent(ergo.cwd, "other", shade="blue")
    broken = write(ergo.cwd / "agents/broken.md", "---\nname: broken\n")
    done = ergo("package", "-agent", "a")
    assert f"warning: {broken}" in done.stderr and "'colour' does nothing" in done.stderr
    assert "shade" not in done.stderr


def test_builds_are_identical_whatever_the_machine_or_the_spelling(ergo):
    first, second = write_team(ergo.cwd / "one"), write_team(ergo.cwd / "deep" / "two")
    for path in [*second.rglob("*.md"), second / "NOTICE"]:
        text = path.read_text().replace("read, subagent", "\n  - Read\n  - subagent")
        text = text.replace("edit, subagent", "[edit, subagent]").replace("none", "[]")
        path.write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
        os.utime(path, (1e9, 1e9))
    for root, mask, seed, zone in ((first, 0o022, "1", "UTC"), (second, 0o077, "2", "JST-9")):
        before = os.umask(mask)
        try:
            env = {"PYTHONHASHSEED": seed, "TZ": zone}
            ergo("package", "-agent", "lead", "--archive", cwd=root, env=env)
        finally:
            os.umask(before)
    assert contents(first / "dist") == contents(second / "dist")
    archive = first / "dist/lead-0.1.0.tgz"
    assert archive.read_bytes()[3:8] == bytes(5)  # gzip's header has no file name and no time
    with tarfile.open(archive) as tar:
        assert {(m.mtime, m.uid, m.uname) for m in tar} == {(499162500, 0, "")}
        assert [m.name for m in tar if m.mode != 0o644] == ["package/skills/deploy/scripts/run.sh"]
        packed = {m.name.removeprefix("package/"): tar.extractfile(m).read() for m in tar}
    assert packed == contents(first / "dist/Lead")


def test_packaging_a_package_gives_the_same_package(tmp_path):
    root = write_team(tmp_path / "root")
    write_agent(root, "borrower", tools="subagent", delegates="scout", skills="none")
    build_package("Lead", root, tmp_path / "1/p", archive=True)
    build_package("Lead", tmp_path / "1/p", tmp_path / "2/p", archive=True)
    assert contents(tmp_path / "1") == contents(tmp_path / "2")


def test_profiles_follow_the_rules_of_go_hosts(tmp_path):
    package = build_package("Lead", write_team(tmp_path / "root"), tmp_path / "p")
    files = {name: data.decode(errors="replace") for name, data in contents(package.path).items()}
    assert "\ndelegates: coder, helper\n" in files["agents/Lead.md"]  # not the suite's
    assert "\ntools: edit, subagent, mcp:*\noptional-tools: mcp:*\n" in files["agents/coder.md"]
    assert "\nrole: meta\ntools: none\noptional-tools: none\n" in files["agents/helper.md"]
    assert "\nsystem-prompt: prompts/system/helper.md\n" in files["agents/helper.md"]
    assert files["prompts/system/helper.md"] == "Own.\n{{CWD}}\n"
    assert files["prompts/system/coder.md"] == DEFAULT_HARNESS
    assert manifest_of(package.path)["ergo"]["optionalTools"] == ["mcp:*", "none"]


def test_a_package_runs_as_its_sources_did(tmp_path):
    root = write_team(tmp_path / "root")
    package = build_package("Lead", root, tmp_path / "p")
    script = {"Lead": [call("subagent", agent="helper", task="Help."), "Done."], "helper": ["Hi."]}
    before, after = (play(place, script, "Lead", cwd=tmp_path) for place in (root, package.path))
    assert after.result.text == "Done." and len(after.model.requests) == 3
    moved = [r.system.replace(str(package.path), str(root)) for r in after.model.requests]
    assert moved == [r.system for r in before.model.requests]


def test_an_exact_copy_of_a_default_agent_is_no_clash(tmp_path):
    root = tmp_path / "root"
    write_agent(root, "a", role="main", tools="subagent", delegates="scout, coding-agent")
    for name in ("agents/scout.md", "prompts/system/coding.md"):
        write(root / name, (SUITE / name).read_bytes())
    package = build_package("a", root, tmp_path / "p")
    assert package.manifest.ergo.agent_dependencies.count("scout") == 1


def test_skills_and_templates_are_all_carried_by_default(tmp_path):
    package = build_package("helper", write_team(tmp_path / "root"), tmp_path / "p")
    manifest, files = manifest_of(package.path), contents(package.path)
    data = f"skills/deploy/données {'x' * 120}.bin"
    skill = {name for name in files if name.startswith("skills/")}
    assert skill == {"skills/deploy/SKILL.md", "skills/deploy/scripts/run.sh", data}
    assert files[data] == b"\xef\xbb\xbf\r\n\xff"
    assert os.access(package.path / "skills/deploy/scripts/run.sh", os.X_OK)
    assert files["prompts/templates/review.md"] == b"Review $1.\n"
    assert manifest["pi"]["skills"] == ["skills"]
    assert manifest["pi"]["prompts"] == ["prompts/templates/*.md"]
    assert manifest["files"] == ["LICENSE", "NOTICE", "README.md", "agents", "prompts", "skills"]


def test_named_skills_and_templates_are_the_only_ones_carried(tmp_path):
    root = write_team(tmp_path / "root")
    write_skill(root, "group/folder", name="Wanted")
    broken = write(root / "skills/broken/SKILL.md", "---\nname: broken\n")
    write_agent(root, "a", skills="wanted", templates="none")
    package = build_package("a", root, tmp_path / "p")
    carried = [name for name in contents(package.path) if name.startswith(("skills", "prompts/t"))]
    assert carried == ["skills/group/folder/SKILL.md"]
    assert "prompts" not in manifest_of(package.path)["pi"]
    assert [warning.partition(":")[0] for warning in package.warnings] == [str(broken)]


@pytest.mark.parametrize(
    ("present", "flag", "stated", "carried"),
    [
        (["license.py", "NOTICE"], None, "UNLICENSED", ["NOTICE"]),
        (["LICENSE", "NOTICE"], None, "SEE LICENSE IN LICENSE", ["LICENSE", "NOTICE"]),
        (["licence.txt"], None, "SEE LICENSE IN LICENSE", ["LICENSE"]),
        (["COPYING", "LICENSE"], None, "SEE LICENSE IN LICENSE", ["COPYING", "LICENSE"]),
        (["LICENSE-MIT"], None, "SEE LICENSE IN LICENSE-MIT", ["LICENSE-MIT"]),
        (["LICENSE"], "MIT", "MIT", ["LICENSE"]),
    ],
)
def test_the_licence_rule(tmp_path, present, flag, stated, carried):
    write_agent(tmp_path / "root", "a")
    for name in present:
        write(tmp_path / "root" / name, "Terms.")
    package = build_package("a", tmp_path / "root", tmp_path / "p", license=flag)
    assert manifest_of(package.path)["license"] == stated
    assert sorted(name for name, data in contents(package.path).items() if data == b"Terms.") == (
        carried
    )


@pytest.mark.parametrize(
    ("agent", "name"), [("My.Agent", "my.agent"), ("_draft", "draft"), ("DNS", "dns-agent")]
)
def test_the_default_name_is_one_that_npm_takes(tmp_path, agent, name):
    write_agent(tmp_path, agent)
    manifest = manifest_of(build_package(agent, tmp_path, tmp_path / "p").path)
    assert (manifest["name"], manifest["ergo"]["entryAgent"]) == (name, agent)
