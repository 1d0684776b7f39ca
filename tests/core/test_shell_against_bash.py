"""Random lines are run by the real bash, with stubs that log their calls: all were foreseen."""

import os
import random
import shlex
import shutil
import subprocess
from collections import Counter

import pytest

from ergo_runtime.permissions.shell.line import Line
from ergo_runtime.permissions.shell.words import UNKNOWN, Match

from .shell_kit import BASH, action, make, offers

ROUNDS = int(os.environ.get("ERGO_SHELL_ROUNDS", "1000"))
STUB = """#!/bin/sh
row="$(pwd -P)\037${0##*/}"
for word; do row="$row\037$word"; done
printf '%s\036' "$row" >> "$LOG"
exit STATUS
"""
WORDS = [
    *("x", "-n", "-", "1", "'p q'", '"p q"', "''", "p\\ q", "x'y'\"z\"", "'$(bad)'", "\\;", "a#b"),
    *("*.txt", "'*'.txt", "d/*", "?.txt", "[fg].txt", ".*", "{x,y}", "x{1..3}", "{x,'y,z'}", "{}"),
    *("$v", '"$v"', "${v}", "${v:-x}", "$?", "$((1+2))", "$'a\\tb'", "~", "~/x", "'~'", "k=v", "é"),
    *('"a\\"b"', '"a\\\\"', '"\\$(bad)"', '"a $"', '"a\nb"', "\\\n x", "$PWD/x", "done", "!", "]]"),
]
REDIRECTS = [
    "> o",
    ">> p",
    "2>&1",
    "2> q",
    "&> r",
    "< f.txt",
    ">/dev/null",
    "<<< x",
    ">| s",
    "0<f.txt",
]
NOISE = [
    *"'\"\\;&|`$()#<>{}\n \t=!*[]-\r",
    *("$(", "${", "$((", "\\\n", "\n\\", "<<E", "\nE\n", " bad ", ";bad;", "`bad`", "$(bad)", "$["),
    *("\\`", '$"', "$'", "<(", "\u00a0", " # ", "<<-", "\t\tE\n", "&&", " 2", "\\ "),
]


def word(dice, depth):
    if depth and dice.random() < 0.2:
        form = dice.choice(["$({})", '"a $({}) b"', "`{}`", '"`{}`"', "<({})", "${{v:-$({})}}"])
        return form.format(line(dice, depth - 1))
    return dice.choice(WORDS)


def command(dice, depth):
    if depth and dice.random() < 0.3:
        first, second = line(dice, depth - 1), line(dice, depth - 1)
        return dice.choice(
            [
                f"({first})",
                f"{{ {first}; }} > o",
                f"if {first}; then {second}; else bad; fi",
                f"for v in x *.txt; do {first}; done",
                f"while no; do {first}; done",
                f"bash -c {shlex.quote(first)}",
                f"sh -c {shlex.quote(first)}",
                f"ok <<E | {first}\n$({second}) $v\nE\nok",
                f"ok <<'E' && {first}\n$(bad)\nE\nok",
                f'ok "$(ok <<-E\n\tx\n\tE\n)" # {first}\nok',
            ]
        )
    if dice.random() < 0.15:
        return dice.choice(["cd d", "cd ..", "cd link", "cd link/..", "cd gone", "! cd d", "v=x"])
    lead = dice.choice(["A=1", "env", "env A=1", "time", "command", "xargs", "!", *[""] * 14])
    parts = [word(dice, depth) for _ in range(dice.randint(0, 3))]
    if dice.random() < 0.25:
        parts.insert(dice.randint(0, len(parts)), dice.choice(REDIRECTS))
    return " ".join(
        [lead, dice.choice(["ok", "ok", "no", "bad", "b'a'd", "\\bad"]), *parts]
    ).strip()


def line(dice, depth):
    text = command(dice, depth)
    while dice.random() < 0.4:
        text += dice.choice(["; ", " && ", " || ", " | ", " & ", "\n", "&&\n"]) + command(
            dice, depth
        )
    return text


def spoilt(dice, text):
    for _ in range(dice.choice([0, 1, 1, 2])):
        place = dice.randint(0, len(text))
        text = text[:place] + dice.choice(["", *NOISE]) + text[place + (dice.random() < 0.3) :]
    return text


def run_with_its_jobs(argv, env):
    """The pipe ends when the last process that inherited it has."""
    waiting, held = os.pipe()
    subprocess.run(argv, env=env, input=b"", capture_output=True, timeout=20, pass_fds=[held])
    os.close(held)
    with open(waiting, "rb") as pipe:
        pipe.read()


def foreseen(call, analysis):
    folder, *arguments = call
    for step in analysis.steps:
        if os.path.realpath(step.folder) != folder or step.arguments[:1] != arguments[:1]:
            continue
        if any(UNKNOWN in word or "/dev/fd" in word for word in step.arguments):
            return True
        if step.globbed and analysis.writes:  # then it never counts as only reading
            return True
        globbed = any(isinstance(word, Match) for word in step.arguments)
        if {*arguments} <= {*step.arguments} if globbed else arguments == step.arguments:
            return True
    return False


@pytest.mark.parametrize("seed", [1, 2])
def test_p1_p2_p3_whatever_bash_runs_or_writes_was_judged(tmp_path, monkeypatch, seed):
    programs, log = tmp_path / "bin", tmp_path / "log"
    arena = tmp_path.resolve() / "arena"
    start = arena / "1/2/3/4/5/6"
    make(start, "f.txt g.txt d/e/h.txt")
    (start / "link").symlink_to("d/e")
    programs.mkdir()
    for name in ("ok", "no", "bad"):
        (programs / name).write_text(STUB.replace("STATUS", str(int(name == "no"))))
        (programs / name).chmod(0o755)
    for name in ("bash", "sh", "env", "xargs"):
        (programs / name).symlink_to(shutil.which(name))
    monkeypatch.chdir(start)
    monkeypatch.setenv("HOME", str(start))
    env = {"PATH": str(programs), "LOG": str(log), "HOME": str(start)}
    files = lambda: {os.path.join(d, n) for d, _, names in os.walk(arena) for n in names}  # noqa: E731
    dice, before, counts, missed = random.Random(seed), files(), Counter(), []
    for _ in range(ROUNDS):
        text = spoilt(dice, line(dice, 2))
        analysis = Line(text, str(start), str(start))
        writes = {os.path.realpath(path) for path in analysis.writes if UNKNOWN not in path}
        if analysis.doubt:
            assert action(text, allow=["bash(*)"]) == "ask"
            continue
        # Left out: what would leave the scratch folder or not end, and what is judged as unknown.
        unknown = UNKNOWN in analysis.writes or analysis.alters_shell
        if unknown or "while" in text.replace("while no;", ""):
            continue
        if not all(path.startswith(str(arena)) for path in writes):
            continue
        log.write_text("")
        run_with_its_jobs([programs / "bash", "-c", "--", text], env)
        calls = [row.split("\x1f") for row in log.read_text().split("\x1e")[:-1]]
        created = files() - before
        for path in created:
            os.remove(path)
        if created - writes or not all(foreseen(call, analysis) for call in calls):
            missed.append(text)
        elif any(call[1] == "bad" for call in calls):
            assert action(text, "bypassPermissions", deny=["bash(bad *)"]) == "deny", text
            assert action(text, allow=["bash(ok *)", "bash(no *)", "write"]) == "ask", text
        counts.update(lines=1, calls=len(calls), files=len(created))
    print(counts, *map(repr, sorted(missed, key=len)[:20]), sep="\n")
    assert not missed
    assert min(counts["lines"], counts["calls"]) > ROUNDS / 4
    assert counts["files"] > ROUNDS / 50


def test_no_text_makes_the_gate_fail():
    dice, seen = random.Random(3), Counter()
    programs = ["echo ", "git ", "env ", "find ", "sed ", "rg ", "sh -c ", "cd ", "for ", "[[ ", ""]
    for _ in range(ROUNDS * 3):
        text = dice.choice(programs) + "".join(dice.choices(NOISE + WORDS, k=dice.randint(0, 6)))
        seen[action(text, "acceptEdits", sandbox=True, deny=["bash(bad *)", "read(x)"])] += 1
        offers(BASH, {"command": text})
    assert set(seen) == {"run", "run confined", "ask", "deny"}
