import json
import os
import random
import subprocess
import sys
import tomllib
from ast import literal_eval

import pytest
import yaml
from markdown_it import MarkdownIt

from ergo_cli.packaging.validate import find_faults
from ergo_cli.scaffolding import render
from ergo_cli.scaffolding.blueprint import draw_up
from ergo_cli.scaffolding.names import check_name, distribution_for
from ergo_cli.scaffolding.quoting import markdown, quoted, yaml_scalar
from ergo_cli.scaffolding.render import generate
from ergo_runtime import InputError
from ergo_runtime.resources.root import Root
from ergo_runtime.resources.team import resolve_team
from ergo_runtime.text import printable

PIECES = [
    *"\"'\\:#\n\t -*&!|>%@`[]{},=$_<~",
    *('"""', "{{ 7*7 }}", "{% raw %}", "{#", "${{ secrets.KEY }}", "{{CWD}}", "\n---\n", "\r\n"),
    *("\ntools: bash\n", "\\n", "<b>", "&amp;", "1. ", "no", "null", "1e3", "word", "\n\n    "),
    *(
        "é",
        "日本語",
        "🎉",
        "👩\u200d🔬",
        "\u2028",
        "\x85",
        "\ufeff",
        "\x1b[2J",
        "\x7f",
        "\U000e0041",
    ),
]


def awkward(rng):
    return "".join(rng.choices(PIECES, k=rng.randint(1, 12))).strip() or "y"


def make(folder, name="app", role="meta", **choices):
    generate(draw_up(name, role, **choices), folder / "app")
    return folder / "app"


def files_of(folder):
    return {
        path.relative_to(folder).as_posix(): path.read_bytes()
        for path in folder.rglob("*")
        if path.is_file()
    }


def run_in(app, *arguments):
    command = [sys.executable, "-m", *arguments]
    return subprocess.run(command, cwd=app, capture_output=True, text=True, timeout=120)


def shown(source):
    """The words that a reader sees, provided that the Markdown makes only paragraphs of them."""
    tokens = MarkdownIt("gfm-like", {"linkify": False}).parse(source)
    assert {token.type for token in tokens} <= {"paragraph_open", "inline", "paragraph_close"}
    parts = [child for token in tokens for child in token.children or ()]
    assert {part.type for part in parts} <= {"text", "softbreak"}
    return " ".join(part.content for part in parts).split()


def test_l1_with_no_terminal_it_uses_defaults_and_leaves_stdin_alone(ergo):
    reader, writer = os.pipe()
    with open(reader) as stdin, open(writer, "w"):
        done = subprocess.run(
            [*ergo.argv, "new", "--role", "meta"],
            stdin=stdin,
            cwd=ergo.cwd,
            env=ergo.env,
            capture_output=True,
            text=True,
            timeout=60,
        )
    assert (done.returncode, done.stderr) == (0, "")
    assert "cd my-agent\n" in done.stdout and "`ergo test`" in done.stdout
    files = files_of(ergo.cwd / "my-agent")
    assert {".gitignore", ".github/workflows/test.yml", "src/my_agent/_core/engine/loop.py"} < set(
        files
    )
    assert b"\ntools: read, grep, find, ls, get_weather\n" in files["resources/agents/my-agent.md"]
    assert not [name for name in files if "copier" in name or name.endswith(".jinja")]
    for place in (ergo.cwd, render.bundled("templates").parent):
        assert not [name for name, data in files.items() if bytes(place) in data]
    assert list(ergo.home.iterdir()) == []


def test_the_users_git_and_copier_settings_change_nothing(ergo, tmp_path):
    subprocess.run(["git", "init", "-q", tmp_path / "other"], check=True, env=ergo.env)
    (ergo.home / ".gitconfig").write_text("[broken")
    (tmp_path / "copier.yml").write_text("defaults: [broken")
    env = {
        "GIT_DIR": str(tmp_path / "other" / ".git"),
        "COPIER_SETTINGS_PATH": str(tmp_path / "copier.yml"),
    }
    done = ergo("new", "--name", "app", "--output", "deep/er", "--json", env=env)
    assert json.loads(done.stdout)["entry"] == str(ergo.cwd / "deep/er/resources/agents/app.md")
    assert files_of(ergo.cwd / "deep/er") == files_of(make(tmp_path))


def test_bad_input_exits_2_and_leaves_everything_as_it_was(ergo):
    assert "Try 'code-reviewer'" in ergo("new", "Code Reviewer!", code=2).stderr
    assert "Two names" in ergo("new", "a", "--name", "b", code=2).stderr
    (ergo.cwd / "mine").mkdir()
    assert "mine: The output already exists" in ergo("new", "mine", code=2).stderr
    assert [path.name for path in ergo.cwd.rglob("*")] == ["mine"]


def test_a_failure_half_way_leaves_nothing(tmp_path, monkeypatch):
    def interrupt(destination, parts):
        raise KeyboardInterrupt

    monkeypatch.setattr(render, "copy_runtime", interrupt)
    with pytest.raises(KeyboardInterrupt):
        make(tmp_path / "new")
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("choices", "message"),
    [
        ({"name": "../up"}, "Try 'up'"),
        ({"name": "Café"}, "Try 'cafe'"),
        ({"name": "_x-"}, "Try 'x'"),
        ({"name": "日本語"}, "Try 'my-agent'"),
        ({"name": "pytest"}, "Try 'pytest-agent'"),
        ({"name": "json.py"}, "Try 'json-py'"),
        ({"role": "met"}, "Did you mean 'meta'"),
        ({"module": "class"}, "--module class_app"),
        ({"module": "json"}, "--module json_app"),
        ({"module": "yaml"}, "--module yaml_app"),
        ({"module": "9.Lives"}, "--module agent_9_lives"),
        ({"tools": "read,bsah"}, "Did you mean 'bash'"),
        ({"tools": "Subagent"}, "--role sub"),
        ({"tools": "none,bash"}, "one or the other"),
        ({"tools": "get_weather", "package_only": True}, "no Python"),
        ({"module": "app", "package_only": True}, "--module does nothing"),
        ({"model": "sonnet"}, "PROVIDER/ID"),
        ({"model": "antropic/x"}, "Did you mean 'anthropic'"),
        ({"model": "opnai/gpt-5"}, "Did you mean 'openai'"),
        ({"core": "requests>=2"}, "ergo-core==VERSION"),
        ({"core": "/w/ergo_core-1-py3-none-any.whl"}, "ergo-core @ file:///w/ergo_core-1"),
        ({"description": "caf\udce9"}, "not UTF-8"),
        ({"description": "x" * 10_001}, "10,000"),
    ],
)
def test_a_bad_choice_is_refused_with_a_way_forward(choices, message):
    with pytest.raises(InputError) as refusal:
        draw_up(**{"name": "app", **choices})
    assert message in str(refusal.value)


def test_every_suggested_name_is_valid():
    rng = random.Random(1)
    for _ in range(500):
        name = "".join(rng.choices([*PIECES, ".", "pip", "a" * 60, ".py"], k=rng.randint(0, 5)))
        try:
            draw_up(name)
        except InputError as refusal:
            check_name(refusal.fix.split("'")[1])


@pytest.mark.parametrize(
    ("name", "module", "distribution"),
    [
        ("Support.Bot", "support_bot", "Support.Bot"),
        ("3d-tutor", "agent_3d_tutor", "3d-tutor"),
        ("class", "class_app", "class"),
        ("Email", "email_app", "Email"),
        ("test", "test_app", "test"),
        ("rich", "rich_app", "rich-app"),
        ("yarl", "yarl_app", "yarl-app"),
        ("PyYAML", "pyyaml_app", "PyYAML-app"),
    ],
)
def test_derived_names_shadow_nothing(name, module, distribution):
    assert (draw_up(name).module, distribution_for(name)) == (module, distribution)


@pytest.mark.parametrize(
    ("name", "role", "tools", "expected", "core"),
    [
        ("test-agent", "meta", "None", (), None),
        ("Finder", "main", "BASH, Read,read", ("bash", "read", "subagent"), None),
        ("007", "sub", "get_weather", ("get_weather", "subagent"), "ergo-core>=0.1"),
    ],
)
def test_the_app_passes_its_own_tests_and_ruff(tmp_path, name, role, tools, expected, core):
    app = make(tmp_path, name, role, tools=tools, core=core)
    assert Root(app / "resources").get(name).tools == expected
    assert any(app.glob("src/*/_core")) == (core is None)
    for command in (["pytest"], ["ruff", "check", "."], ["ruff", "format", "--diff", "."]):
        done = run_in(app, *command)
        assert done.returncode == 0, done.stdout + done.stderr


def test_the_apps_tests_fail_if_the_agent_loses_a_tool_or_a_delegate(tmp_path):
    app = make(tmp_path, role="sub")
    entry = app / "resources/agents/app.md"
    entry.write_text(entry.read_text().replace(" get_weather,", "").replace(", checker", ""))
    report = run_in(app, "pytest").stdout
    assert "4 failed, 7 passed" in report
    assert "::test_the_agent_can_get_the_weather" in report
    assert "::delegates to checker" in report


def test_a_package_is_valid_and_has_no_python(tmp_path):
    package = make(tmp_path, role="main", package_only=True, model="anthropic/a/b", license="MIT")
    assert list(find_faults(Root(package))) == []
    assert {path.suffix for path in package.rglob("*.*")} == {".md", ".json", ".yaml"}
    manifest = json.loads((package / "package.json").read_text())
    assert manifest["license"] == "MIT"
    assert manifest["ergo"]["requiredTools"] == ["find", "grep", "ls", "read", "subagent"]
    *delegates, entry = (member.profile for member in resolve_team("app", [Root(package)]).members)
    assert {profile.role for profile in delegates} == {"sub", "meta"}
    assert entry.route("openai-chat/other") == "anthropic/a/b"


def test_quoted_text_reads_back_the_same_in_every_language():
    rng = random.Random(2)
    for _ in range(500):
        text = awkward(rng)
        assert literal_eval(quoted(text)) == text
        assert tomllib.loads(f"key = {quoted(text)}") == {"key": text}
        assert yaml.safe_load(f"key: {yaml_scalar(text)}") == {"key": text}
        assert shown(markdown(text)) == printable(text).split()


@pytest.mark.parametrize("seed", range(6))
def test_awkward_text_stays_text_in_every_generated_file(tmp_path, seed):
    rng = random.Random(seed)
    description, license = awkward(rng), awkward(rng)
    model = "openai-chat/" + "".join(filter(str.isprintable, awkward(rng))).strip()
    texts = {"description": description, "model": model}
    app = make(tmp_path, license=license, core="ergo-core", **texts)
    project = tomllib.loads((app / "pyproject.toml").read_text())
    assert project["project"]["description"] == description
    assert project["project"]["license"] == {"text": license}
    assert project["tool"]["ergo"]["model"] == model
    source = (app / "src/app/app.py").read_text().split("\n")
    assert [literal_eval(line[16:]) for line in source if "DEFAULT_MODEL =" in line] == [model]
    introduction = (app / "README.md").read_text().partition("\n")[2].partition("\n```sh\n")[0]
    assert shown(introduction) == printable(description).split()
    workflow = (app / ".github/workflows/test.yml").read_bytes()
    template = render.bundled("templates") / "app/files/.github/workflows/test.yml.jinja"
    assert workflow == template.read_bytes()
    package = make(tmp_path / "package", package_only=True, **texts)
    for root, route in ((app / "resources", None), (package, model)):
        profile = Root(root).get("app")
        assert (profile.description, profile.route(None)) == (description, route)
        assert "bash" not in profile.tools
        assert printable(description) in profile.instructions
