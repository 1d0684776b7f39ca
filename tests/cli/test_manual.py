"""The manual as a whole: its links, and its reference pages against the code."""

import ast
import json
import re
from collections import Counter
from functools import cache
from itertools import pairwise
from urllib.parse import unquote, urlsplit

import pytest
from markdown_it import MarkdownIt
from msgspec.structs import asdict, fields

from ergo_agent.home import Home
from ergo_agent.project import Declaration, Project
from ergo_agent.settings import Settings
from ergo_runtime import Options
from ergo_runtime.providers.table import PROVIDERS

from . import docs_api
from .docs_shell import REPOSITORY, command_tree

README = REPOSITORY / "README.md"
PAGES = sorted(
    page for glob in ("*.md", "docs/*.md", "[a-z]*/README.md") for page in REPOSITORY.glob(glob)
)
SETTINGS = (REPOSITORY / "docs/settings.md").read_text()


@cache
def outline(page):
    """Its anchors, as GitHub makes them, and its relative links."""
    tokens = MarkdownIt().enable("table").parse(page.read_text())
    anchors, links, seen = set(), [], Counter()
    for before, token in pairwise(tokens):
        children = token.children or ()
        if before.type == "heading_open":
            words = "".join(child.content for child in children).lower()
            slug = re.sub(r"[^\w -]", "", words).replace(" ", "-")
            anchors.add(f"{slug}-{seen[slug]}" if seen[slug] else slug)
            seen[slug] += 1
        urls = (urlsplit(c.attrs.get("href") or c.attrs["src"]) for c in children if c.attrs)
        links += [
            ((page.parent / unquote(url.path)).resolve() if url.path else page, url.fragment)
            for url in urls
            if not url.scheme
        ]
    return anchors, links


def broken_links(page):
    return [
        f"{page.name}: {target.name}#{anchor}"
        for target, anchor in outline(page)[1]
        if not target.exists() or (anchor and anchor not in outline(target)[0])
    ]


def test_every_link_resolves():
    assert [link for page in PAGES for link in broken_links(page)] == []


def test_a_broken_link_is_noticed(tmp_path):
    text = "# A `b`, c\n\n[1](#a-b-c) [2](#a) ![3](gone.png)\n\n| T |\n| - |\n| [4](gone.md) |"
    (page := tmp_path / "page.md").write_text(text)
    assert broken_links(page) == ["page.md: page.md#a", "page.md: gone.png#", "page.md: gone.md#"]


def test_the_readme_leads_to_every_page():
    def linked(page):
        return {target for target, _ in outline(page)[1]}

    listed = linked(README) & set(PAGES)
    assert set(REPOSITORY.glob("docs/*.md")) - listed == set()
    beyond = set(PAGES) - listed - {target for page in listed for target in linked(page)}
    assert beyond <= {README, REPOSITORY / "AGENTS.md"}  # where people and agents begin


def test_the_python_reference_is_current_and_whole():
    names = docs_api.public_names()
    assert [name for each in names.values() for name, thing in each if not thing.docstring] == []
    current = docs_api.PAGE.read_text() == docs_api.page(names)
    assert current, "Run: python -m tests.cli.docs_api"


def test_the_stored_formats_list_every_sample():
    listed = {target for target, _ in outline(REPOSITORY / "docs/versions.md")[1]}
    samples = {path for path in REPOSITORY.glob("tests/*/samples/[a-z]*") if path.suffix != ".py"}
    assert samples == {path for path in listed if path.parent.name == "samples"}


def rows_under(heading):
    """The cells of that table of the settings, with each name of the first as a row's key."""
    lines = SETTINGS.partition(f"\n| {heading} |")[2].partition("\n\n")[0].splitlines()[2:]
    rows = ([cell.strip() for cell in line.split("|")[1:-1]] for line in lines)
    return {name: rest for first, *rest in rows for name in re.findall("`(.+?)`", first)}


def test_the_settings_and_their_defaults_are_the_codes():
    rows, defaults = rows_under("Setting"), asdict(Options())
    assert rows.keys() == set(Settings.__struct_encode_fields__)
    for setting in fields(Settings):
        if default := defaults.get(setting.name):
            assert rows[setting.encode_name][1].strip("`") == json.dumps(default), setting.name
    assert re.findall(r"^(\w+) = ", SETTINGS, re.MULTILINE) == list(Declaration.__struct_fields__)


def test_the_providers_are_listed_in_order_with_their_variables():
    rows = rows_under("Provider")
    listed = [(name, *(re.findall("`(.+?)`", cell) for cell in rows[name])) for name in rows]
    assert listed == [
        (name, list(provider.key_variables), list(provider.url_variables))
        for name, provider in PROVIDERS.items()
        if provider.key_variables
    ]


def test_the_files_are_listed(tmp_path):
    home, project = Home({"HOME": str(tmp_path)}), Project(tmp_path, Declaration())
    paths = [path for path in vars(home).values() if not isinstance(path, list)]
    own = {str(p.relative_to(home.folder)) for p in paths if home.folder in p.parents} - {"ergo"}
    for source in sources():
        own |= {f"ergo/{name}" for name in re.findall(r'\bstate / "([\w.-]+)"', source)}
    assert own - {name.rstrip("/") for name in rows_under("In your folder")} == set()
    shared = (project.lock, project.settings, *project.mcp_files)
    assert {str(p.relative_to(tmp_path)) for p in shared} <= rows_under("In a project").keys()


NAME = r"[A-Z][A-Z0-9_]*[A-Z0-9]"
# Names of a variable's form that the source has for another reason.
NOT_READ = re.compile(
    r"Q\d_\w+|O_PATH|FETCH_HEAD|FINISH_REASON_\w+|MALFORMED_\w+|UNEXPECTED_TOOL_CALL"
    r"|APPEND_SYSTEM_PROMPT|PROJECT_CONTEXT|CS_GNU_LIBC_VERSION"
    r"|GIT_\w+|GCM_INTERACTIVE|DEBIAN_FRONTEND|SSH_ASKPASS_REQUIRE|LC_ALL"  # set for children
    r"|(EXPORTER_OTLP|INSTRUMENTATION_GENAI)_\w+"  # the ends of OTEL_ names
    r"|COMP_\w+"  # what bash passes for a completion
)
# Put together from parts, or read by a library.
NOT_SPELT_OUT = {
    *("HTTP_PROXY", "HTTPS_PROXY", "ERGO_WEBHOOK_SECRET_NAME"),
    *("OTEL_EXPORTER_OTLP_ENDPOINT", "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"),
}


@cache
def sources():
    return [path.read_text() for path in REPOSITORY.glob("src/**/*.py")]


def capitals_in(source):
    """The words of each string that is only names in capitals; and those that must be variables."""
    nodes = ast.walk(ast.parse(source))
    texts = (n.value for n in nodes if isinstance(n, ast.Constant) and isinstance(n.value, str))
    lists = [text.split() for text in texts if re.fullmatch(rf"\s*({NAME}(\s+|$))+", text)]
    variables = {name for names in lists if "_" in "".join(names) for name in names}
    variables |= set(re.findall(rf'(?:env|environ|getenv)(?:\.get\(|\[|\()"({NAME})"', source))
    return {name for names in lists for name in names}, variables


def test_the_variables_are_those_that_the_code_reads():
    spelt, read = (set().union(*each) for each in zip(*map(capitals_in, sources()), strict=True))
    options = {option.envvar for option in command_tree().commands["serve"].params} - {None}
    listed = set(re.findall(f"`({NAME})`", SETTINGS))
    assert {name for name in read | options if not NOT_READ.fullmatch(name)} - listed == set()
    assert listed - spelt - options == NOT_SPELT_OUT


@pytest.mark.parametrize("source", ['os.environ.get("NEW")', 'env["NEW"]', 'X = "NEW A_KEY"'])
def test_a_new_variable_is_noticed(source):
    assert "NEW" in capitals_in(source)[1]
