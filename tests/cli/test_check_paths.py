"""What `ergo check` takes, how it prints and how it exits."""

import json
import os
import shutil

import pytest

from ergo_agent import SUITE

from ..core.kit import write_agent
from .install_kit import agent, tree
from .test_package import write
from .test_verify import SAMPLE


def check(ergo, *arguments, code=1, **options):
    findings = json.loads(ergo("check", "--json", *arguments, code=code, **options).stdout)
    return [(each["path"], each["code"]) for each in findings["findings"]]


def test_what_ergo_makes_checks_clean(ergo):
    ergo("new", "app", "--role", "main")
    done = ergo("check", "--strict", "--notes", "app", SUITE, SAMPLE)
    assert done.stdout.endswith(": no faults.\n")
    assert check(ergo, "app/resources", "app/resources/agents/app.md", code=0) == []


def test_a_projects_python_is_read_and_never_run(ergo):
    write(ergo.cwd / "pyproject.toml", '[tool.ergo]\ntools = "shop.tools:TOOLS"\n')
    write(ergo.cwd / "src/shop/more.py", "@tool(name='refund')\ndef f(): ...\nMORE = [f]\n")
    source = (
        "open('ran', 'w')\nfrom . import more\n@tool\nasync def find_order(): ...\n"
        "@tool\ndef unlisted(): ...\nTOOLS = [find_order] + [*more.MORE]\n"
    )
    write(ergo.cwd / "src/shop/tools.py", source)
    write_agent(ergo.cwd, "a", role="meta", tools="find_order, refund, refnud, unlisted")
    first, second, _ = ergo("check", code=1).stdout.splitlines()
    assert first.startswith("agents/a.md:5: error [unknown-tool]") and "mean 'refund'" in first
    assert "error [unknown-tool] The tool 'unlisted'" in second
    write(ergo.cwd / "src/shop/tools.py", source + "TOOLS.extend(plugins())\n")
    assert "warning [unknown-tool] The tool 'unlisted'" in ergo("check", code=1).stdout
    assert not (ergo.cwd / "ran").exists()


def test_a_project_is_its_harness_folders_less_what_sync_wrote_and_never_the_home(ergo):
    write_agent(ergo.config, "mine")
    write_agent(ergo.cwd / ".pi", "a", tools="bash, subagent", delegates="b, mine, scout, pinned")
    write_agent(ergo.cwd / ".claude", "b")
    write_agent(ergo.cwd / ".github", "b")
    write_agent(ergo.cwd / ".gemini", "copy", tools="raed")
    write(ergo.cwd / ".pi/ergo.sync.json", '{"files": {".gemini/agents/copy.md": ""}}')
    pin = {"source": "npm:p", "agents": {"pinned": "p.md"}, "files": {"p.md": ""}}
    write(ergo.cwd / ".pi/ergo.lock.json", json.dumps({"version": 1, "packages": {"p": pin}}))
    write(ergo.cwd / "AGENTS.md", "a\u200bb")
    expected = [
        (".github/agents/b.md", "shadowed-name"),
        (".pi/agents/a.md", "missing-delegate"),
        ("AGENTS.md", "hidden-character"),
    ]
    assert check(ergo) == check(ergo, ".") == expected
    assert check(ergo, ".pi", ".pi/agents/a.md") == [expected[1]]
    assert check(ergo, "--if-any", ".gemini/agents/copy.md", code=0) == []


def test_a_collection_is_searched_and_a_package_in_it_stands_alone(ergo):
    (ergo.cwd / ".git").mkdir()
    write_agent(ergo.cwd / "plugins/one", "a", tools="Bash, Task(b)")
    write_agent(ergo.cwd / "plugins/two", "b")
    write(ergo.cwd / "topics/c.md", "---\nname: greeter\ndescription: x\ntools: Raed\n---\n")
    shutil.copytree(SAMPLE, ergo.cwd / "dist/greeter")
    write(ergo.cwd / "dist/greeter/README.md", "Changed.")
    expected = [("dist/greeter/README.md", "bad-package"), ("topics/c.md", "unknown-tool")]
    assert check(ergo, ".") == expected
    assert check(ergo, "plugins/one/agents/a.md", "topics/c.md") == expected[1:]


def test_a_file_is_judged_in_its_root_with_what_it_causes_there(ergo):
    write_agent(ergo.cwd / "r", "reader", tools="read, subagent", delegates="helper")
    write_agent(ergo.cwd / "r", "helper", tools="bash")
    write_agent(ergo.cwd / "r", "other", tools="raed")
    write(ergo.cwd / "README.md", "Hello.")
    expected = [("r/agents/reader.md", "hidden-reach")]
    assert check(ergo, "r/agents/helper.md", "README.md") == expected
    assert check(ergo, "r", "--ignore", "unknown-tool,hidden-reach:other.md") == expected


def test_warnings_fail_only_when_strict(ergo):
    write(ergo.cwd / "agents/a.md", "---\ntools: Read, WebFetch\n---\nHello.")
    assert ergo("check").stdout.endswith("1 warning, 1 note (--notes shows them).\n")
    assert len(check(ergo, "--strict", "--notes")) == 2


def test_a_broken_manifest_is_a_finding(ergo):
    write_agent(ergo.cwd, "a")
    write(ergo.cwd / "package.json", '{"ergo": ')
    assert check(ergo) == check(ergo, "package.json") == [("package.json", "bad-manifest")]


@pytest.mark.parametrize(
    "arguments", [(), (".",), ("gone",), ("README.md",), ("--format", "xml"), ("--ignore", "x")]
)
def test_bad_usage_and_nothing_to_check_exit_2(ergo, arguments):
    write(ergo.cwd / "README.md", "Hello.")
    assert ergo("check", *arguments, code=2).stdout == ""


def test_odd_names_stay_text_in_every_format(ergo):
    name = "agents/a,b:%0A\n::error::\x1b.md"
    write(ergo.cwd / name, '---\nname: a\ndescription: x\n"100%\\n::x {0}": 1\ntools: Raed\n---\n')
    os.mkfifo(ergo.cwd / "agents/pipe.md")

    def output(format):
        return ergo("check", "--notes", "--format", format, code=1).stdout

    text, github = output("text").splitlines(), output("github").splitlines()
    assert len(text) == len(github) == 4 and "\x1b" not in "".join(text + github)
    assert github[0].startswith(
        "::notice file=agents/a%2Cb%3A%250A%0A%3A%3Aerror%3A%3A\\x1b.md,line=4,"
        "title=unknown-key::The key '100%25%0A::x"
    )
    assert json.loads(output("json"))["findings"][0]["path"] == name
    result = json.loads(output("sarif"))["runs"][0]["results"][0]
    place = result["locations"][0]["physicalLocation"]["artifactLocation"]
    assert place["uri"] == "agents/a%2Cb%3A%250A%0A%3A%3Aerror%3A%3A%1B.md"
    assert "{{0}}" in result["message"]["text"]


def test_what_is_installed_can_be_checked(ergo, tmp_path):
    source = tree(tmp_path / "kit", {"agents/a.md": agent("a", "Gerp")})
    ergo("install", source, "--project", "--yes")
    for arguments in ((), ("kit",)):
        ((path, code),) = check(ergo, *arguments)
        assert path.endswith("/agents/a.md") and code == "unknown-tool"
    shutil.rmtree(ergo.config / "ergo/packages")
    assert "Run `ergo install`" in ergo("check", code=2).stderr


def test_a_source_is_refused_without_its_credentials(ergo):
    done = ergo("check", "git:https://me:hunter2@example.invalid/a.git", code=2)
    assert "hunter2" not in done.stderr and "--dry-run" in done.stderr


def test_copies_are_no_fault_and_a_translation_is_one_warning(ergo):
    for folder, body in (("one", "Go."), ("two", "Go."), ("x/copy", "Go."), ("docs/fr", "Allez.")):
        files = {f"agents/{name}.md": agent(name, body=body) for name in "abc"}
        tree(ergo.cwd / "kit" / folder, files)
    assert check(ergo, "kit", code=0) == [("kit/docs/fr/agents/a.md", "duplicate-name")]
    assert check(ergo, "kit/one", code=0) == []
    # A root loads neither of two files with one name, however alike they are.
    tree(ergo.cwd / "kit/one", {"agents/old/a.md": agent("a", body="Go.")})
    assert ("kit/one/agents/old/a.md", "duplicate-name") in check(ergo, "kit/one")


def test_a_path_that_only_starts_like_the_working_folder_is_shown_whole(ergo):
    beside = ergo.cwd.with_name(f"{ergo.cwd.name}-two")
    write_agent(beside, "a", role="main", tools="subagent", delegates="b")
    write(beside / "agents/b.md", "---\ndescription: B\nrole: nonsense\n---\nHi")
    assert f"Mend {beside}/agents/b.md." in ergo("check", beside, code=1).stdout
