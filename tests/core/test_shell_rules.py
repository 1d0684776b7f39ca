"""Rules, scopes, the sandbox and standing rules, for shell lines. Nothing here is run."""

import subprocess
import sys

import pytest

from ergo_runtime import Policy, tool
from ergo_runtime.permissions.gate import Gate
from ergo_runtime.permissions.shell import limits
from ergo_runtime.permissions.workspace import Workspace
from ergo_runtime.tools.builtin import builtin
from ergo_runtime.tools.contract import Tool

from .shell_kit import BASH, action, gate, judge, lines, make, offers, profile

BYPASS = "bypassPermissions"


@pytest.fixture(autouse=True)
def project(workspace):
    make(workspace, ".env a.txt src/a.py docs/a.md")


@pytest.mark.parametrize("joint", [";", "&&", "||", "|", "&", "\n", "|&"])
def test_p1_the_strictest_verdict_wins(joint):
    rules = {"allow": ["bash(git *)"], "deny": ["bash(git clean *)"]}
    assert action(f"git fetch {joint} git clean -fd", **rules) == "deny"
    assert action(f"git fetch {joint} sh", **rules) == "ask"
    assert action(f"git fetch {joint} git pull {joint} wc -l", **rules) == "run"


@lines(r"""
    echo $(rm x)
    echo "a `rm x`"
    (rm x)
    { rm x; }
    A=1 rm x
    a=$(rm x)
    sh -c 'rm x'
    bash -ec "echo; sh -c 'rm x'"
    env -- timeout -s 9 5 nice rm x
    echo x | xargs -0 rm
    find . -name x -exec rm {} \;
    echo <(rm x)
    echo > $(rm x)
    echo <<END⏎$(rm x)⏎END
    echo <<END⏎`rm x`⏎END
    echo ${a:-$(rm x)}
    echo⏎\rm x
    r\⏎m x
    if true; then rm x; fi
    for f in a; do rm $f; done
    case a in a) rm x;; esac
    f() { rm x; }; f
    eval 'rm x'
    c='rm x'; $c
    echo rm x | sh
    echo 'rm x' > s; sh s
    sh <<END⏎rm x⏎END
    sudo rm x
    git rm x
    /bin/rm x
    ssh host 'cd a; rm x'
    python -c 'import os; os.system("rm x")'
    GIT_EDITOR='rm x' git commit
    test -v 'a[$(rm x)]'
    printf -v 'a[$(rm x)]' 1
    a='b[$(rm x)]'; [[ a -eq 1 ]]
    sh -c 'echo &>/dev/null rm x'
""")
def test_p2_an_inner_command_is_judged(line):
    allow = ["bash(echo *)", "bash(printf *)", "bash(find *)", "bash(env *)", "bash(test *)"]
    assert action(line, allow=allow) == "ask"
    assert action(line, BYPASS, allow=allow, deny=["bash(rm *)"]) == "deny"


@lines("""
    echo "rm x"
    git commit -m 'rm x'
    pytest && git add -A && git commit -am "Don't rm x"
    git commit -m "$(cat <<'END'⏎Fix⏎⏎rm x is gone⏎END⏎)"
    grep -n 'rm -rf' a.txt | head
    cat > notes.md <<'END'⏎rm x⏎END
    make # rm x
    which rm
""")
def test_p2_mere_text_is_not_a_denied_command(line):
    assert action(line, BYPASS, deny=["bash(rm *)"]) == "run"


@pytest.mark.parametrize(
    ("pattern", "line"),
    [
        ("curl * | sh", "curl x | sh"),
        ("*--force*", "git push --force"),
        ("git push *", "git -C . push"),
        ("git push *", "git {push,x}"),
        ("git push *", "for a in push; do git $a; done"),
        ("xargs *", "ls | xargs wc"),
        ("sh -c *", "sh -c ls"),
        ("cat *", "LC_ALL=C cat a.txt"),
    ],
)
def test_other_shapes_of_deny_rule(pattern, line):
    assert action(line, BYPASS, deny=[f"bash({pattern})"]) == "deny"


@lines("""
    git $(echo push)
    git ${a:-push}
    echo push | xargs git
""")
def test_p2_an_unknown_word_does_not_slip_past_a_deny_rule(line):
    assert action(line, allow=["bash(git *)"], deny=["bash(git push *)"]) == "ask"


@pytest.mark.parametrize(
    "line",
    [
        *("echo 'x", "$a", "l* x", "echo $((a))", "((a))", "env -S 'a b'", 'sh -c "$a"', "ls\r"),
        *("ls \0", "ls \ud800", "echo " + "{a,b}" * 40, "find . -execdir ls ;", "ls 1<a.txt"),
        pytest.param("echo " + "$(echo " * 3000 + ")" * 3000, id="substitutions"),
        pytest.param("( " * 3000 + "ls" + " )" * 3000, id="subshells"),
        pytest.param("env " * 3000 + "ls", id="wrappers"),
        pytest.param("echo " + "a" * limits.MAX_CHARACTERS, id="long"),
        pytest.param("for a in {1..200}; do for b in {1..200}; do :; done; done", id="loops"),
    ],
)
def test_p2_what_is_not_understood_asks(line):
    verdict = judge(line, "acceptEdits", sandbox=True, allow=["bash(*)"])
    assert (verdict.action, verdict.confined) == ("ask", False)
    assert "can't be analysed" in verdict.reason


def test_a_long_line_is_judged_to_its_end():
    document = "cat <<'END'\n" + "é, 漢字 and 😀\n" * 8000 + "END\n"
    assert action(document + "ls") == "run"
    assert action(document + "cat .env") == "ask"
    assert action("x " + "rm " * 20_000 + "-q", deny=["bash(rm * -q)"]) == "deny"


def test_p3_a_redirection_is_a_write_or_a_read():
    echo = ["bash(echo *)"]
    for line in ("echo hi 2>&1", 'echo "a > b"', "echo hi >/dev/null", "wc < a.txt"):
        assert action(line, "plan") == "run"
    for line in ("echo hi > f", "echo hi >> f", ">f", "{ echo; } 2> f", "echo &> f", "echo >| f"):
        assert action(line, allow=echo) == "ask"
        assert action(line, allow=[*echo, "write(f)"]) == "run"
        assert action(line, "plan", allow=[*echo, "write(f)"]) == "deny"
        assert action(line, BYPASS, deny=["write(f)"]) == "deny"
    for target in (".env", ".git/hooks/a", "../f", "$a", "/dev/tcp/a/1"):
        assert action(f"echo > {target}", allow=["write", "write(**)"]) == "ask"
    assert action("cd docs && echo > f", allow=["write(docs/**)"]) == "run"
    assert action("cd docs; echo > f", allow=["write(docs/**)"]) == "ask"
    assert action("pushd ..; echo > f", allow=["bash(*)", "write"]) == "ask"
    assert action("make < .env", allow=["bash(make)"]) == "ask"


def test_a_variable_that_may_change_what_runs_has_to_be_spelt_out():
    for line in ("PATH=. make", "env LD_PRELOAD=a make", "PATH=.; make", "A=1 sh -c make"):
        assert action(line, allow=["bash(make *)", "bash(env *)"]) == "ask"
    assert action("CI=1 timeout 5 make", allow=["bash(make *)"]) == "run"
    assert action("A=1 make all", allow=["bash(A=1 make *)"]) == "run"
    assert action("A=1 PATH=. make", allow=["bash(A=1 *)"]) == "ask"
    assert action("timeout 5 make all", allow=["bash(timeout 5 make *)"]) == "run"
    assert action("export PATH=.; ls", allow=["bash(export *)"]) == "ask"


def test_a_scope_is_never_widened():
    scoped = ["bash(git diff *)", "bash(wc *)"]
    assert action("git diff | wc -l", BYPASS, scoped=scoped) == "run"
    for line in ("ls", "git diff | cat", "git diff > f", "cd .. && git diff", "A=1 git diff", "$a"):
        assert action(line, BYPASS, scoped=scoped, allow=["bash", "write"]) == "deny"
    assert action("cat src/a.py", scoped=["read(docs/**)"]) == "ask"
    assert action("cat docs/a.md", scoped=["read(docs/**)"]) == "run"


def test_a_bare_rule_speaks_for_every_line():
    assert action("$a > f", allow=["bash"]) == "run"
    assert action("$a > f", "plan", allow=["bash"]) == "deny"
    assert action("ls", BYPASS, deny=["bash"]) == "deny"


@lines("""
    npm test 2>&1 | tail
    echo hi > f
    rm a.txt
    sed -i 's/a/b/' src/a.py
    PYTHONPATH=src python - <<'END'⏎print(1)⏎END
    find . -name '*.py' | xargs wc -l
""")
def test_accept_edits_runs_other_commands_only_in_a_sandbox(line):
    verdict = judge(line, "acceptEdits", sandbox=True)
    assert (verdict.action, verdict.tier, verdict.confined) == ("run", "reversible", True)
    assert action(line, "acceptEdits") == "ask"
    assert action(line, "acceptEdits", sandbox=True, unconfined=True) == "ask"
    assert action(line, "default", sandbox=True) == "ask"
    assert action(line, BYPASS, sandbox=True) == "run"


@lines("""
    rm -rf src
    rm src -r
    rm *
    make && timeout 5 /bin/rm -fR x
    find . -delete
    git reset --hard
    git -C src clean -fd
    git push
    git commit -m x
    sudo ls
    dd if=a of=b
    mkfs.ext4 a
    kill 1
    curl localhost
    npm install
    python3 -m pip install a
    uv add a
    cp .env a
    cat .env
    grep -r KEY ~
    cp a.txt ../b
    touch ~/a
    echo > AGENTS.md
    tee .git/config
    tee a.lock
""")
def test_accept_edits_asks_about_what_is_plainly_destructive_or_outward(line, workspace):
    (workspace / ".git").mkdir()
    assert action(line, "acceptEdits", sandbox=True, deny=["write(*.lock)"]) == "ask"


def test_the_sandbox_is_looked_for_only_when_it_matters(workspace):
    policy = Policy("acceptEdits", allow=["bash(make)"])
    strict = Gate(policy, Workspace(str(workspace)), profile(), pytest.fail)
    verdicts = [strict.judge(BASH, {"command": line}) for line in ("ls", "make", "rm -r a")]
    assert [(v.action, v.confined) for v in verdicts] == [("run", False)] * 2 + [("ask", False)]


def test_confine_all_confines_or_denies():
    for line, mode, expected in [
        ("ls", "plan", "run"),
        ("make", "default", "run"),
        ("rm -r a", "default", "ask"),
        ("$a", BYPASS, "run"),
    ]:
        settings = {"allow": ["bash(make)"], "confine_all": True}
        assert action(line, mode, sandbox=True, **settings) == f"{expected} confined"
        assert action(line, mode, sandbox=True, unconfined=True, **settings) == "deny"
        refusal = judge(line, mode, **settings)
        assert refusal.action == "deny"
        assert "sandbox" in refusal.reason


def test_a_hosts_tool_only_gets_rule_matching():
    @tool(name="bash", runs="command")
    def remote(command: str) -> None: ...

    def verdict(line, **rules):
        found = gate("acceptEdits", sandbox=True, **rules).judge(Tool.of(remote), {"command": line})
        assert (found.tier, found.confined) == ("irreversible", False)
        return found.action

    assert verdict("ls") == verdict("") == verdict("a=1") == "ask"
    assert verdict("ls && ls -l", allow=["bash(ls *)"]) == "run"
    assert verdict("ls > f", allow=["bash(ls *)", "write"]) == "ask"
    assert verdict("ls; rm x", deny=["bash(rm *)"]) == "deny"


@pytest.mark.parametrize(
    ("line", "rules"),
    [
        ("npm test -- -x | tail", "bash(npm test *)"),
        ("cd src && pytest -q a.py && ruff check", "bash(pytest *), bash(ruff check *)"),
        ("timeout 9 npm run build", "bash(npm run build *)"),
        ("uv run python -m pytest -x", "bash(uv run python -m pytest *)"),
        ("python src/a.py 1", "bash(python src/a.py *)"),
        ("git commit -m 'a b'", "bash(git commit *)"),
        ("make test > docs/log", "bash(make test *), write(docs/**)"),
        ("mkdir -p out", "bash(mkdir -p out)"),
    ],
)
def test_a4_standing_rules_are_narrow_and_let_the_call_run(line, rules):
    offered = offers(BASH, {"command": line})
    assert sorted(offered) == rules.split(", ")
    assert action(line, allow=offered) == "run"
    assert action(line, allow=[rule.replace("bash", "shell") for rule in offered]) == "ask"


@lines("""
    python -c 'print(1)'
    sh script
    uv run python
    uv run rm -rf a
    sed -i s/a/b/ a.txt
    sudo make
    make && rm -rf a
    git push
    cat .env
    cp .env a
    PATH=. make
    make > .git/hooks/a
    echo 'x
    ls
""")
def test_a4_no_standing_rule_is_offered_where_none_is_safe_or_needed(line):
    assert offers(BASH, {"command": line}) == ()


def test_a4_standing_rules_for_other_tools(tmp_path):
    @tool
    def mail_delete() -> None: ...

    def offered(name, path):
        return offers(builtin(name), {"path": path})

    assert offers(Tool.of(mail_delete), {}) == ("mail_delete",)
    assert offered("edit", "src/a.py") == ("edit(src/**)",)
    assert offered("write", "a.txt") == ("write(a.txt)",)
    assert offered("read", "../b") == (f"read({tmp_path.resolve()}/b)",)
    for path in (".env", "AGENTS.md", "../b", "*/a", "a,b"):
        assert offered("write", path) == ()
    assert offered("read", ".env") == offered("ls", "/") == offered("ls", "~") == ()


def test_what_the_sandbox_hides_and_locks(workspace):
    rules = gate(deny=["read(private)", "write(*.lock)", "bash(rm *)"])
    names = [".env", "private/a", "a.lock", ".git/hooks", "a.txt"]
    hidden = [name for name in names if rules.hidden_from_commands(f"{workspace}/{name}")]
    locked = [name for name in names if rules.locked_for_commands(f"{workspace}/{name}")]
    assert (hidden, locked) == (names[:2], names[1:4])


def test_the_parser_is_loaded_only_for_a_shell_call():
    code = "import sys, ergo_runtime.runtime; sys.exit('tree_sitter' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
