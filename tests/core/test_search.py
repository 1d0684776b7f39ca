"""`grep` and `find`, with ripgrep and without."""

import asyncio
import os
import random
import shutil

import pytest

from ergo_runtime import Options, Policy, Runtime
from ergo_runtime.events import ToolStarted
from ergo_runtime.testing import ScriptedModel, call
from ergo_runtime.tools import walk

from .kit import write_agent
from .tool_kit import plant, use

RG = shutil.which("rg")
needs_rg = pytest.mark.skipif(not RG, reason="ripgrep is not on PATH")
PLAIN = {"PATH": ""}
WITH_RG = {"PATH": os.path.dirname(RG or "")}


@pytest.fixture(params=[PLAIN, pytest.param(WITH_RG, marks=needs_rg)], ids=["plain", "rg"])
def env(request):
    return dict(request.param)


@pytest.fixture
def search(root, env):
    def run(name, pattern, policy=None, **arguments):
        turn = call(name, pattern=pattern, **arguments)
        return use(root, turn, env=env, policy=policy or Policy("plan"))[0].text

    return run


def test_matches_context_and_limit(search, workspace):
    plant(workspace, {"a": "1\nhit\n3\n4\n5\nHIT\nhit\n", "b/c": "\ufeffhit\r\nlast"})
    assert search("grep", "^hit$") == "a:2:hit\na:7:hit\nb/c:1:hit"
    assert search("grep", "hit", ignoreCase=True, context=1) == (
        "a-1-1\na:2:hit\na-3-3\n--\na-5-5\na:6:HIT\na:7:hit\n--\nb/c:1:hit\nb/c-2-last"
    )
    assert search("grep", "hit", context=1, limit=1).startswith("a-1-1\na:2:hit\na-3-3\n\n[Stopped")
    assert "Stopped" not in search("grep", "hit", limit=3)
    assert search("grep", "hit", path="b/c") == "b/c:1:hit"
    assert search("grep", "absent") == "No matches."


@pytest.mark.parametrize(
    ("pattern", "line"),
    [
        (r"(?<=foo)bar", "foobar"),
        (r"(ab)\1", "abab"),
        (r"\<div\>", "<div>"),
        (r"a[[:space:]]b", "a b"),
        (r"caf.$", "caf\ufffd"),
        (r"x{,2}y\Z", "xy"),
    ],
)
def test_one_regex_syntax_either_way(search, workspace, pattern, line):
    plant(workspace, {"a": b"-\n" + line.encode().replace("\ufffd".encode(), b"\xe9") + b"\n-\n"})
    assert search("grep", pattern) == f"a:2:{line}"


def test_bad_input_is_named(search):
    assert "not a regular expression" in search("grep", "f(")
    assert "line break" in search("grep", "a\nb")
    assert "no such file" in search("grep", "a", path="gone")
    assert "Name the folder in `path`" in search("find", "../*")


def test_f9_patterns_and_names_are_never_flags(search, workspace):
    plant(workspace, {"--version": "use --help (a.b)\n", "-": "--help\n", "c": "aXb\n"})
    assert search("grep", "--help") == "-:1:--help\n--version:1:use --help (a.b)"
    assert search("grep", "(a.b", literal=True) == "--version:1:use --help (a.b)"
    assert search("find", "--version") == "--version"


def test_f9_globs_are_relative_to_the_path(search, workspace):
    names = ["src/p/src/a.py", "src/p/src/deep/b.py", "src/p/c.py", "src/p/d.py/e.txt"]
    plant(workspace, dict.fromkeys(names, "x"))

    def found(glob):
        listed = search("find", glob, path="src/p").split("\n")
        assert search("grep", "x", path="src/p", glob=glob) == "\n".join(f"{n}:1:x" for n in listed)
        return [name.removeprefix("src/p/") for name in listed]

    assert found("./src/*.py") == found(f"{workspace}/src/p/src/*.py") == ["src/a.py"]
    assert found("src/**/*.py") == found("src/") == ["src/a.py", "src/deep/b.py"]
    assert found("*.py") == ["c.py", "src/a.py", "src/deep/b.py"]
    assert found("./*.py") == ["c.py"]
    assert found("{c,e}.{py,txt}") == ["c.py", "d.py/e.txt"]
    assert found("!*.py") == ["d.py/e.txt"]


def test_brackets_in_a_glob_are_a_class_or_themselves(search, workspace):
    plant(workspace, dict.fromkeys(["app/[id]/a", "app/d/a", "app/x/a", "[user-id]/a"], ""))
    assert search("find", "[user-id]/a") == "[user-id]/a"
    assert search("find", "app/[id]/a") == "app/[id]/a\napp/d/a"


def test_f9_personal_configuration_has_no_effect(root, workspace, tmp_path, env):
    home = {"rgrc": "--glob=!a\n", ".config/git/ignore": "a\n", ".gitignore": "a\n"}
    plant(tmp_path, home)
    plant(workspace, {"a": "x", "b": "", ".ignore": "a\n", ".rgignore": "a\n"})
    env |= {"HOME": str(tmp_path), "RIPGREP_CONFIG_PATH": str(tmp_path / "rgrc")}
    options = Options(pass_env=("RIPGREP_CONFIG_PATH",))
    assert use(root, call("grep", pattern="x"), env=env, options=options)[0].text == "a:1:x"


@pytest.mark.parametrize("in_repository", [False, True])
def test_gitignore_files_below_and_above_count(search, workspace, in_repository):
    plant(
        workspace, {".gitignore": "\ufeff*.log\r\n/s/top\r\nbuild/\r\n", "s/.gitignore": "!k.log"}
    )
    plant(workspace, dict.fromkeys(["a.log", "s/k.log", "s/b.log", "s/top", "s/d/top"], "x"))
    plant(
        workspace, {"build/out": "x", "s/build": "x", **({".git/x": "x"} if in_repository else {})}
    )
    kept = "s/.gitignore\ns/build\ns/d/top\ns/k.log"
    assert search("find", "*") == f".gitignore\n{kept}"
    assert search("find", "*", path="s") == kept
    assert search("grep", "x", path="build") == "build/out:1:x"


def test_the_repository_above_the_workspace_counts(search, workspace, tmp_path):
    plant(tmp_path, {".git/HEAD": "", ".gitignore": "app/a\n", "app/a": "", "app/b": ""})
    assert search("find", "*") == "b"


def test_an_ignored_folder_that_is_named_is_searched_whole(search, workspace):
    rules = {".gitignore": "node_modules\ndist\n", ".venv/.gitignore": "*\n"}
    plant(workspace, {**rules, ".venv/lib/a.py": "hit", "node_modules/x/dist/a.js": "hit"})
    assert search("grep", "hit", path=".venv/lib") == ".venv/lib/a.py:1:hit"
    assert search("find", "*.js", path="node_modules/x") == "node_modules/x/dist/a.js"
    assert search("grep", "hit") == "No matches."


def test_a_workspace_that_the_repository_above_ignores_is_searched(search, workspace, tmp_path):
    plant(tmp_path, {".git/HEAD": "", ".gitignore": "*\n", "app/.gitignore": "b", "app/s/a": "x"})
    plant(workspace, {"s/b": "x"})
    assert search("grep", "x") == search("grep", "x", path="s") == "s/a:1:x"


def test_a_glob_may_be_a_list(search, workspace):
    plant(workspace, dict.fromkeys(["a.js", "a.md", "a.py", "test_a.py", "x, y.csv"], ""))
    for glob in ("*.py,*.js", "*.js, ./*.py", "*.{py, js}", "!*.md,!*.csv", "*.{py},*.js"):
        assert search("find", glob) == "a.js\na.py\ntest_a.py", glob
    assert search("find", "*.py, !test_*") == "a.py"
    assert search("find", "x, y.csv") == "x, y.csv"


def test_an_empty_result_says_if_nothing_could_have_matched(search, workspace):
    plant(workspace, {".gitignore": "logs/*", "logs/a": "a", "src/b": "a|b\nc\n"})
    assert "No file fits the glob" in search("grep", "a", glob="src")
    assert "No file fits the glob" in search("find", "src/*", path="src")
    assert ".gitignore" in search("grep", "a", path="logs")
    assert "write `|`" in search("grep", r"b\|c") and "one line" in search("grep", r"b\nc")
    assert search("grep", r"^a\|b[^\n]*") == "src/b:1:a|b"
    assert search("grep", r"b\|c", literal=True) == "No matches."


@pytest.mark.filterwarnings("error")
def test_a_pattern_raises_no_warning_in_the_host(search, workspace):
    plant(workspace, {"a": "x[[0]]"})
    assert search("grep", "x[[]") == "a:1:x[[0]]"


def test_links_binaries_and_pipes_are_skipped(search, workspace, tmp_path):
    plant(tmp_path, {"out/a": "x", "app/binary": b"x\n\0", "app/.hidden": "x"})
    os.symlink("../out", "folder")
    os.symlink("../out/a", "file")
    os.mkfifo("pipe")
    assert search("grep", "x") == ".hidden:1:x"
    assert search("find", "*") == ".hidden\nbinary"


def test_p4_each_visited_file_is_judged(search, workspace):
    plant(workspace, dict.fromkeys([".env", "k/id_rsa", "private/a", "private2/a"], "KEY=1"))
    os.symlink(".env", "link")
    policy = Policy(deny=["read(private)"], allow=["read(.env)"])
    note = "\n\n[Held back as secret or denied: 3 files.]"
    assert search("grep", "KEY", policy) == "private2/a:1:KEY=1" + note
    assert search("find", "*", policy) == "private2/a" + note
    assert search("grep", "KEY", policy, path=".env") == ".env:1:KEY=1"
    assert search("grep", "KEY", path="link").startswith("Denied")


def test_output_is_bounded_and_shows_the_match(search, workspace):
    plant(workspace, {"a": "." * 3_000_000 + "needle" + "." * 9000 + "\nneedle\n"})
    first, second = search("grep", "needle").split("\n")
    assert "needle" in first and len(first) < 600 and second == "a:2:needle"
    plant(workspace, {"b": ("y" * 400 + "\n") * 1000})
    text = search("grep", "y", limit=1000)
    assert len(text) < 52 * 1024 and "Stopped at 50 KB" in text


def test_a_tree_of_several_batches(search, workspace):
    names = [f"d{n // 100:02}/{n:04}" for n in range(2700)]
    plant(workspace, {name: name for name in names})
    assert search("find", "*", limit=3000).split("\n") == names
    assert search("find", "*").split("\n\n[")[0].split("\n") == names[:1000]
    assert search("grep", "/(0000|2699)") == "d00/0000:1:d00/0000\nd26/2699:1:d26/2699"


def test_a_catastrophic_pattern_can_be_cancelled_and_times_out(root, workspace, monkeypatch):
    plant(workspace, {"a": "aa\n" + "a" * 60 + "!\n"})
    endless = call("grep", pattern="^(a+)+$")
    write_agent(root, "agent", tools="grep")

    async def main():
        async with Runtime(root, model=ScriptedModel([endless]), env=PLAIN) as runtime:
            run = runtime.start("agent", "Go.")
            async for event in run:
                if isinstance(event, ToolStarted):
                    asyncio.get_running_loop().call_later(0.2, run.cancel)
            return event

    assert asyncio.run(main()).status == "cancelled"
    monkeypatch.setattr(walk, "SEARCH_SECONDS", 1)
    (result,) = use(root, endless, env=PLAIN)
    assert result.is_error and "stopped after" in result.text and "a:1:aa" in result.text


def test_a_broken_ripgrep_changes_nothing(root, workspace, tmp_path):
    plant(tmp_path, {"bin/rg": f"#!/bin/sh\necho >> {tmp_path}/used; exit 2\n", "app/a": "x"})
    os.chmod(tmp_path / "bin/rg", 0o755)
    (result,) = use(root, call("grep", pattern="x"), env={"PATH": str(tmp_path / "bin")})
    assert result.text == "a:1:x"
    assert (tmp_path / "used").read_text() == "\n\n"


@needs_rg
def test_random_trees_give_the_same_results_either_way(root, workspace):
    rng = random.Random(3)
    folders, files = ["a", "b", "a-b", "B", "é"], ["x.py", "y.txt", "a.b", ".h", "x y", "#c", "!d"]
    files += ["à.txt", "[x"]
    rules = (
        "*.py !x.py a/ /a !a/ b/** **/b a/**/y.txt a/* !*/ * !a/b/ ?.txt [xy].* [!x].py *.{py,b} "
        r"\#c \!d #c é/ B a/b /*.txt **/a/*.py x\ y !.gitignore ** a** / [x à.txt"
    )
    rules = [rule.replace("\0", " ") for rule in rules.replace("\\ ", "\\\0").split()]
    turns = []
    for tree in range(40):
        for _ in range(25):
            folder = "/".join(
                [str(tree), *rng.choices(folders[:3] + folders[4:], k=rng.randrange(4))]
            )
            plant(workspace, {f"{folder}/{rng.choice(files)}": rng.choice(["hit\n", "no\n"])})
            if rng.random() < 0.2:
                plant(workspace, {f"{folder}/.gitignore": "\n".join(rng.sample(rules, 3))})
            if rng.random() < 0.05:
                plant(workspace, {f"{folder}/.git/HEAD": "hit"})
        turns.append(call("find", pattern="*", path=str(tree)))
    turns.append(call("grep", pattern="hit", limit=1000))
    ours, theirs = ([r.text for r in use(root, turns, env=env)] for env in (PLAIN, WITH_RG))
    assert ours == theirs
    assert ours[-1].count("hit") > 50
