"""Rules, and shell lines. Nothing is run: the gate only judges."""

import shlex
from functools import cache

from ergo_runtime import Policy
from ergo_runtime.errors import ToolError
from ergo_runtime.permissions.gate import Gate
from ergo_runtime.permissions.rules import split_rules
from ergo_runtime.permissions.shell.line import Line
from ergo_runtime.permissions.workspace import Workspace
from ergo_runtime.tools.builtin import builtin

from ..core.shell_kit import BASH, profile
from .kit import TOP, Harness, accepted, text_of, texts, written

_STRICTNESS = ("run", "ask", "deny")
_COMPOUND = (
    'for f in src/*.py {a,b}{1..3}; do (cd src && wc -l "$f") || ! true; done > out',
    "if [[ -f a ]]; then cat <<E\n$(ls `pwd`) ${a:-b}\nE\nelif test a; then :; else ls ~; fi",
    "A=1 timeout 5 env -i B=2 sh -c 'diff <(ls) a' $'\\x41' 2>&1 | xargs -n1 echo <<< a &",
    "while read a; do { sed -n 1p a; awk '{print $1}' a; }; done < README.md",
    "find . -name '*.py' -exec grep -rn a {} + ; rg -g '!a' b; git -C src log -p -- a",
)


@cache
def _workspace():
    for name in ("src/app.py", ".env"):
        written(f"work/{name}", b"")
    return str(written("work/README.md", b"").parent)


def _action(policy, tool, **arguments):
    gate = Gate(policy, Workspace(_workspace()), profile(), env={"HOME": _workspace()})
    try:
        return gate.judge(tool, arguments).action
    except ToolError as refusal:
        assert "A path can have at most" in str(refusal)
        return "deny"


def rules(data):
    """A rule that allows a call also denies it, and denying never loosens a verdict."""
    text, _, subject = text_of(data).partition("\n")
    given = split_rules(text)
    assert split_rules(", ".join(given)) == given
    if not accepted(Policy, "default", given) or "\0" in subject:
        return
    for tool, key in ((BASH, "command"), (builtin("write"), "path")):
        policies = (Policy(), Policy(allow=given), Policy(deny=given))
        plain, allowed, denied = (_action(policy, tool, **{key: subject}) for policy in policies)
        assert _STRICTNESS.index(denied) >= _STRICTNESS.index(plain)
        assert tool is BASH or allowed == plain or denied == "deny"


def shell(data):
    """Any line gets a verdict, nothing after a denied command hides it, and quoted text is text."""
    text = text_of(data)
    _action(Policy("plan"), BASH, command=text)
    strict = Policy("bypassPermissions", deny=["bash(marker *)"])
    assert _action(strict, BASH, command=f"marker x\n{text}") != "run"
    line = Line(f"echo {shlex.quote(text)}", _workspace(), _workspace())
    assert line.doubt or [list(step.arguments) for step in line.steps] == [["echo", text]]


def _commands():
    rows = (TOP / "benchmarks/everyday_commands.txt").read_text().splitlines()
    # The gate may list a folder that a line names, so those outside the workspace are left out.
    everyday = [row[2:] for row in rows if row[:1] != "#" and " /" not in row]
    return texts(*_COMPOUND, *everyday)()


HARNESSES = {
    "rules": Harness(
        rules,
        texts(
            "bash(git diff *), bash(npm run:*)\ngit diff HEAD",
            "write(src/**/*.py), write([a-c]?.md)\nsrc/app.py",
            "write(~/notes), mcp__s__*, WRITE(./a/../b/)\nb/c",
        ),
        ("ergo_runtime/permissions/rules.py", "ergo_runtime/permissions/rulebook.py"),
        words=("write(", "bash(", "**", "[!", "]", "\\", "../"),
    ),
    "shell": Harness(
        shell,
        _commands,
        ("ergo_runtime/permissions/shell/*.py",),
        words=(
            *("$(", "${", "$((", "$'\\x", "`", "<<E\n", "\nE\n", "<<<", "<(", "2>&1", "&&", "||"),
            *("{a,b}", "{1..3}", "[[ ", " ]]", "for a in ", "; do ", "; done", "if ", "; then "),
            *("; fi", "case ", "sh -c ", "xargs ", "env ", "timeout ", "cd ", "\\\n", "[a-z]*"),
        ),
    ),
}
