"""Which lines only read, and what they would read."""

import os
import subprocess

import pytest

from ergo_runtime import Policy
from ergo_runtime.permissions.shell import line as analysis
from ergo_runtime.testing import call

from .kit import play, write_agent
from .shell_kit import action, judge, lines, make


@pytest.fixture(autouse=True)
def project(workspace, tmp_path, monkeypatch):
    make(workspace, ".env a.txt src/a.py src/b.py tls/a.pem deep/er/a.txt ../app2/a ../home/a")
    for name, target in {"link": ".env", "out": "../app2", "deep/up": "../.env"}.items():
        (workspace / name).symlink_to(target)
    (workspace / "jump").symlink_to("deep/er")
    monkeypatch.setenv("HOME", str(tmp_path / "home"))


def git(*arguments):
    identity = ("-c", "user.name=a", "-c", "user.email=a@example.com")
    done = subprocess.run(["git", *identity, *arguments], check=True, capture_output=True)
    return done.stdout.decode().strip()


@pytest.fixture
def repository(workspace):
    """.env is in the first commit and is removed by the second; the third changes a.txt."""
    git("init", "-b", "main")
    git("add", ".env", "a.txt", "src")
    git("commit", "-m", "One")
    git("rm", "--cached", ".env")
    git("commit", "-m", "Two")
    (workspace / "a.txt").write_text("changed\n")
    git("commit", "-am", "Three")


@lines(r"""
    ls -la
    cat a.txt src/*.py | sort -u | head -3
    /bin/cat {a.txt,src/a.py}
    cd src && cat a.py ../a.txt
    (cd src); cat a.txt
    grep -rn KEY src deep
    grep -r KEY --include=*.py .
    grep .env a.txt
    rg KEY -g '*.{py,txt}'
    rg -t py KEY
    sed -n '1,20p;/a[bc]/,$p' a.txt
    sed -e 's|a|w b|g' a.txt
    awk -F, '$1 > 2 {print $2}' a.txt
    jq .env a.txt
    find . -name '*.py' -not -path './x/*'
    diff <(sort a.txt) src/a.py
    for f in src/*.py; do echo "$f"; wc -l $f; done
    [ -f a.txt ] && echo "$(pwd) $?" || true
    set -euo pipefail; LC_ALL=C timeout 5 bash -c 'wc a.txt'
    cat <<'END'⏎$(rm x)⏎END
""")
def test_plain_reading_runs_in_every_mode(line):
    for mode in ("plan", "default", "acceptEdits", "bypassPermissions"):
        assert judge(line, mode, sandbox=True)[:2] == ("run", "read_only")


@lines(r"""
    sort -o f a.txt
    sort -ro f a.txt
    sort --out=f a.txt
    sort --compress-program=sh a.txt
    uniq a.txt f
    xxd a.txt f
    tree -o f
    tree -Po a.txt f
    xxd -ps a.txt f
    a=%n; printf "x$a" PATH; ls
    sed -i s/a/b/ a.txt
    sed s/a/b/ a.txt -i
    sed 's/a/b/w f' a.txt
    sed 's/a/b/e' a.txt
    sed -e p -e '1e id' a.txt
    sed 'r .env' a.txt
    sed 's/[/]/p;/w f/' a.txt
    awk 'BEGIN {system("id")}'
    awk '{print > "f"}' a.txt
    awk '{print | "sh"}' a.txt
    awk 'BEGIN {ARGV[1] = ".env"} 1' a.txt
    jq -n env
    find . -delete
    find . -fprint f
    find -L . -name a
    rg --pre sh KEY a.txt
    rg -z KEY a.txt
    grep -f .env a.txt
    grep -d recurse KEY .
    wc --files0-from=a.txt
    date 01010101
    printf %n PATH; ls
    ./cat a.txt
    LD_PRELOAD=a cat a.txt
    PATH=.; ls
    for PATH in .; do ls; done
    for f in a.txt; do f=.env; cat $f; done
    cat $(echo .env)
    echo .env | xargs cat
    echo $API_TOKEN
    env
""")
def test_an_option_or_a_variable_that_may_do_more_asks(line):
    assert judge(line)[:2] == ("ask", "irreversible")
    assert action(line, "plan") == "deny"


@lines("""
    cat .env
    cat link
    cat src/../.env
    cat .e*
    cat .[d-f]nv
    cat .e{n,x}v
    cat '.'e"n"v
    cat l?nk
    wc < .env
    head a.txt -n .env
    cd src && cat ../.env
    cd deep; cat up
    false || cd deep && cat up
    cd jump && cd .. && cat link
    cat jump/../up
    cd deep && true 2>&1 | cat up
    for f in a.txt .env; do cat $f; done
    sh -c 'cat .env'
    grep KEY .env
    grep -e KEY .env
    grep -r KEY .
    grep -r KEY
    grep -R KEY deep
    grep -r KEY --include='.e*' .
    grep -r KEY --exclude=.env --include=.env .
    rg --hidden KEY
    rg -g .env KEY
    diff deep src
""")
def test_p4_a_secret_asks_and_a_denied_file_is_denied_however_it_is_reached(line):
    assert judge(line)[:2] == ("ask", "external")
    assert action(line, allow=["bash(*)", "read"]) == "ask"
    assert action(line, "bypassPermissions", deny=["read(.env)"]) == "deny"


@lines("""
    cat ../app2/a
    cat out/a
    cat ~/a
    cat $HOME/a
    grep -r KEY ~
    ls ..
    find / -name a
    echo ../*
    cd .. && ls
    [ -f ../app2/a ]
""")
def test_p4_reading_outside_asks(line):
    assert judge(line)[:2] == ("ask", "external")
    assert action(line, "acceptEdits", sandbox=True) == "ask"


def test_p4_a_rule_can_open_what_it_spells_out(tmp_path):
    assert action("cat .env | head", allow=["read(.env)"]) == "run"
    assert action("cat .env | head", allow=["bash(cat .env)"]) == "run"
    assert action("cat ../app2/a", allow=[f"read({tmp_path}/app2)"]) == "run"
    assert action("cat ../app2/a", allow=["bash(cat *)"]) == "run"
    assert action("cat --odd .env", allow=["bash(cat *)"]) == "ask"


def test_a_file_that_is_named_like_an_option_is_not_let_in_by_a_glob(workspace):
    make(workspace, "src/-of")
    assert action("cd src && sort *") == "ask"
    assert action("cd src && sort ./*") == "run"
    assert action("cd deep/er && : > -of && sort *", allow=["write"]) == "ask"


def test_p4_ripgrep_skips_only_what_it_surely_skips(workspace):
    (workspace / ".gitignore").write_text("tls/\n")
    assert action("rg KEY") == "ask"
    (workspace / ".git").mkdir()
    assert action("rg KEY") == "run"
    assert action("rg KEY tls") == action("rg -u KEY") == action("rg -g '*' KEY") == "ask"
    make(workspace, "src/old/a.pem")
    (workspace / ".gitignore").write_text("tls/\nsrc/old\n")
    assert (action("rg KEY"), action("rg KEY src")) == ("run", "ask")
    for name in (".ignore", ".gitignore"):
        (workspace / name).write_text("tls/\n!.env\n")
        assert action("rg KEY") == "ask"
        (workspace / name).unlink()


def test_a_program_that_the_workspace_supplies_is_not_a_reader(workspace, monkeypatch, repository):
    monkeypatch.setenv("PATH", f"{workspace}/.venv/bin:{os.environ['PATH']}")
    (workspace / ".venv/bin").mkdir(parents=True)
    for name in ("cat", "env", "git", "pytest"):
        (workspace / ".venv/bin" / name).write_text("#!/bin/sh\n: > ran\n")
        (workspace / ".venv/bin" / name).chmod(0o755)
    assert action("cat a.txt") == action("env ls") == action("git status") == "ask"
    assert action("pytest | head", allow=["bash(pytest)"]) == "run"
    assert not (workspace / "ran").exists()


def test_a_search_through_too_many_files_asks(monkeypatch):
    monkeypatch.setattr(analysis, "MAX_FILES", 2)
    line, rules = "grep -r KEY --include=a.py . | head", ["bash(grep *)"]
    assert "more than 2 files" in judge(line, allow=rules).reason
    assert action(line, "acceptEdits", sandbox=True) == "run confined"
    assert action("grep -r KEY .; rm -r src", "acceptEdits", sandbox=True) == "ask"


def test_git_reads_what_is_not_secret(repository):
    for line in (
        *("git status -sb", "git diff", "git diff HEAD~1 --check", "git show", "git log -p -1"),
        *("git log --stat", "git log -p -- src", "git show HEAD~2:a.txt", "git blame a.txt"),
        *("git grep KEY", "git -C src log", "git branch -a", "git remote -v", "git stash list"),
        "git diff -U5 src/",
    ):
        assert judge(line, "plan")[:2] == ("run", "read_only"), line


def test_p4_git_does_not_show_a_secret_from_history_unasked(repository):
    blob, tree = git("rev-parse", "HEAD~2:.env", "HEAD~2^{tree}").split()
    other = git("rev-parse", "HEAD:a.txt")
    git("tag", "named", blob)
    git("tag", "-m", "A note", "noted", "HEAD~1")
    for line in (
        *("git log -p", "git log -U1 --stat", "git show HEAD~1", "git diff HEAD~2", "git log -SK"),
        *("git show HEAD~2:.env", "git -C src show HEAD~2:../.env", "git show --stat -p HEAD~1"),
        *(f"git show {blob}", "git show -s named", f"git diff {blob}..{other}", f"git show {tree}"),
        *("git grep KEY HEAD~2", "git log -p --graph", "git diff a.txt .env", "git diff HEAD~2 -w"),
        *("git diff HEAD~2 --check", "git log -p --oneline", "git log -p --name-status --grep --"),
        *("git add -A && git diff --cached", "git diff ../app2/a a.txt", "git config --list"),
        "git show noted",
    ):
        assert action(line, allow=["bash(git add *)"]) == "ask", line
    assert action("git log -p", allow=["bash(git log *)"]) == "ask"
    assert action("git log -p", "bypassPermissions", deny=["read(.env)"]) == "deny"


def test_git_commands_that_change_or_run_something_ask(repository):
    git("remote", "add", "origin", "https://user:key@example.com/a")
    for line in (
        *("git branch new", "git branch -D main", "git tag v1", "git stash", "git reflog expire"),
        *(
            "git diff --output=f",
            "git diff --ext-diff",
            "git -c core.pager=sh log",
            "git grep -Osh a",
        ),
        *("git config user.name b", "git remote -v", "git status -v", "GIT_DIR=a git log"),
        "git stash -- list",
    ):
        assert action(line) == "ask", line


@pytest.mark.parametrize(
    "key", ["core.fsmonitor", "diff.external", "diff.a.textconv", "filter.a.clean", "gpg.program"]
)
def test_git_asks_if_the_repository_names_a_program(repository, workspace, key):
    (workspace / ".gitattributes").write_text("* diff=a filter=a\n")
    (workspace / "a.txt").write_text("changed again\n")
    git("config", "--file", "more", key, "touch ran")
    git("config", "include.path", "../more")
    assert action("git diff") == action("git status") == "ask"
    assert not (workspace / "ran").exists()


def test_git_asks_if_a_hook_or_a_submodule_may_run_a_program(repository, workspace):
    git("clone", ".", "inner")
    git("add", "inner")
    assert action("git status") == "run"
    git("-C", "inner", "config", "core.fsmonitor", "touch ran")
    assert action("git status") == "ask"
    make(workspace, ".git/hooks/post-index-change")
    assert "post-index-change" in judge("git status").reason


def test_a_run_reads_unasked_and_pauses_for_a_secret(root):
    write_agent(root, "agent", role="meta", tools="bash")
    script = [call("bash", command="cat a.txt | tr a-z A-Z"), call("bash", command="cat .e*")]
    played = play(root, script, policy=Policy("default"))
    assert [result.text.strip() for result in played.tool_results] == ["KEY IN A.TXT"]
    assert played.result.status == "paused"
