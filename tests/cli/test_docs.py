"""Every fenced block of the manual is checked. One of a kind that isn't known here fails."""

import json
import re
import subprocess
import sys
import tomllib
from pathlib import Path
from typing import NamedTuple

import pytest
import yaml
from markdown_it import MarkdownIt

from ergo_agent.extensions import GROUP
from ergo_agent.external_agents import external_roots
from ergo_agent.mcp_setup.entry import config_of
from ergo_agent.mcp_setup.files import read_entries
from ergo_agent.project import Declaration, find_project
from ergo_agent.settings import Settings, read_settings
from ergo_cli.scaffolding.blueprint import draw_up
from ergo_cli.scaffolding.render import generate
from ergo_runtime import InputError, ModelConfig, load_graph
from ergo_runtime.resources.profile_file import read_profile
from ergo_runtime.resources.skills import read_skill
from ergo_runtime.testing import load_cases

from . import docs_service, docs_shell
from .docs_shell import REPOSITORY

PAGES = [
    REPOSITORY / "README.md",
    REPOSITORY / "examples/README.md",
    *sorted(REPOSITORY.glob("docs/**/*.md")),
]
SHELLS = ("sh", "bash", "console")


class Block(NamedTuple):
    page: str
    line: int
    language: str
    text: str


def blocks_in(page, text):
    fences = [token for token in MarkdownIt().parse(text) if token.type in ("fence", "code_block")]
    return [Block(page, each.map[0] + 1, each.info.strip(), each.content) for each in fences]


BLOCKS = [b for p in PAGES for b in blocks_in(str(p.relative_to(REPOSITORY)), p.read_text())]
CLIENTS = [b for b in BLOCKS if b.language == "python" and docs_service.is_client(b)]
PYTHON = [block for block in BLOCKS if block.language == "python" and block not in CLIENTS]
SHELL = [block for block in BLOCKS if block.language in SHELLS]
FILES = [block for block in BLOCKS if block.language not in ("python", "text", "mermaid", *SHELLS)]


def each_of(blocks):
    return pytest.mark.parametrize("block", blocks, ids=lambda b: f"{b.page}:{b.line}")


def run_python(ergo, blocks):
    docs_shell.confine(ergo)
    return subprocess.run(
        [sys.executable, Path(__file__).with_name("docs_python.py")],
        input=json.dumps([(block.page, block.line, block.text) for block in blocks]),
        cwd=ergo.cwd,
        env=ergo.env,
        capture_output=True,
        text=True,
    )


@pytest.mark.parametrize("page", dict.fromkeys(block.page for block in PYTHON))
def test_python_runs(ergo, page):
    """Each block stands alone, and prints what its `# prints:` comments say."""
    if page == "docs/testing.md":  # it is about this project, with the page's case in it
        generate(draw_up("support", "sub", tools="read,write,bash"), app := ergo.cwd / "support")
        case = next(b.text for b in FILES if (b.page, b.language) == (page, "yaml"))
        (app / "tests/day.ergo.yaml").write_text(case)
        ergo.cwd = app
    done = run_python(ergo, [block for block in PYTHON if block.page == page])
    assert (done.returncode, done.stderr) == (0, ""), done.stderr


@each_of(CLIENTS)
def test_a_client_of_the_service_is_whole(block):
    docs_service.check_client(block)


@each_of(SHELL)
def test_commands_parse_and_the_local_ones_run(ergo, model, block):
    docs_shell.confine(ergo)
    shell, lines = docs_shell.Shell(ergo, model), docs_shell.lines_of(block)
    assert lines
    for line, shown in lines:
        docs_shell.parse_line(line)
        if docs_shell.runs(line):
            shell.run(line, shown)


def read_json(path, text):
    if '"providers"' in text:
        assert ModelConfig.read(path).providers
    elif '"mcpServers"' in text:
        entries = read_entries(path, of_project=False)
        assert entries
        for entry in entries:
            config_of(entry, None, path.parent)
            if entry.words[:1] == ["ergo"]:
                docs_shell.parse(entry.words[1:])
    elif '"agent_servers"' in text:  # an editor's
        for server in json.loads(text)["agent_servers"].values():
            docs_shell.parse(server["args"])
    else:
        assert read_settings(path) != Settings(), "Give this file its reader."
        assert not [
            fault for root in external_roots(path, path.parent, "") for fault in root.faults
        ]


def read_yaml(path, text):
    if re.search("^nodes:", text, re.MULTILINE):
        load_graph(path)
    elif text.startswith("repos:"):  # pre-commit's
        offered = yaml.safe_load((REPOSITORY / ".pre-commit-hooks.yaml").read_text())
        named = [hook["id"] for repo in yaml.safe_load(text)["repos"] for hook in repo["hooks"]]
        assert named == [hook["id"] for hook in offered]
    else:
        assert load_cases(path)


def read_toml(path, text):
    if "entry-points" in text:  # an installer's
        assert list(tomllib.loads(text)["project"]["entry-points"]) == [GROUP]
    else:
        (path.parent / "resources").mkdir()
        assert find_project(path.parent).declared != Declaration()


def read_markdown(path, text):
    if re.search("^(role|tools):", text, re.MULTILINE):
        assert not read_profile(path, path.parent).source.notes
    else:
        assert read_skill(path).description


def read_lua(_, text):
    """An editor's. Only the command line is ours."""
    docs_shell.parse(json.loads("[" + re.search(r"args = \{(.*?)\}", text)[1] + "]"))


READERS = {
    "json": ("settings.json", read_json),
    "jsonc": ("models.json", read_json),
    "yaml": ("block.yaml", read_yaml),
    "toml": ("pyproject.toml", read_toml),
    "markdown": ("SKILL.md", read_markdown),
    "lua": ("init.lua", read_lua),
}


@each_of(FILES)
def test_files_load(tmp_path, block):
    if docs_service.is_message(block):
        docs_service.check_message(block)
        return
    assert block.language in READERS, "Give it a language that has a reader, or `text` for output."
    name, read = READERS[block.language]
    (tmp_path / name).write_text(block.text)
    read(tmp_path / name, block.text)


@pytest.mark.parametrize(
    "fence",
    [
        "```\nergo run\n```",
        "- In a list:\n\n  ~~~ruby\n  puts 1\n  ~~~",
        '```json\n{"ergo": {"alow": []}}\n```',
        '```json\n{"unheard": "of"}\n```',
        "```yaml\nnodes: {a: {agent: a, next: b}}\n```",
        '```toml\n[tool.ergo]\nrot = "."\n```',
    ],
)
def test_a_wrong_or_unknown_file_is_noticed(tmp_path, fence):
    (block,) = blocks_in("page", fence)
    with pytest.raises((AssertionError, InputError)):
        test_files_load(tmp_path, block)


@pytest.mark.parametrize(
    "line", ["ergo rnu", "a | ergo run Hi --modle x", "X=1 ergo mcp serve --prot 1", "ergo approve"]
)
def test_a_wrong_command_is_noticed(line):
    with pytest.raises(Exception, match=r"no command|No such option|[Mm]issing"):
        docs_shell.parse_line(line)


@pytest.mark.parametrize(
    "line",
    [
        "curl $URL/v1/rnus",
        "curl -X PUT $URL/v1/runs",
        """curl $URL/v1/runs --json '{"promt": 1}'""",
    ],
)
def test_a_wrong_request_is_noticed(line):
    with pytest.raises(Exception, match=r"no route|promt"):
        docs_shell.parse_line(line)


def test_a_wrong_promise_of_output_is_noticed(ergo):
    done = run_python(ergo, blocks_in("page", "```python\nprint(1)\n# prints: 2\n```"))
    assert "AssertionError: page:1: 1" in done.stderr
