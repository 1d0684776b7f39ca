import json
import subprocess

import pytest

from ergo_runtime.permissions.sandbox import available

from ..core.undo_kit import picture
from .models import calls, events_of, says


def run(ergo, model, *replies, mode="acceptEdits"):
    model.will(*replies, says())
    return events_of(ergo("run", "Go.", "--json", "--permission-mode", mode))[-1]["sessionId"]


def write(path, content="1"):
    return calls("write", path=path, content=content)


def test_undo_goes_back_over_this_folders_sessions(ergo, model):
    assert ergo("undo").stdout == "Nothing to undo in this folder.\n"
    first = run(ergo, model, write("a"), write("new\x1b[2J\nline"))
    second = run(ergo, model, write("b"))
    run(ergo, model, calls("bash", command="touch c"), mode="bypassPermissions")
    assert ergo("undo", cwd=ergo.home).stdout == "Nothing to undo in this folder.\n"
    foreseen = ergo("undo", "--dry-run").stdout
    assert foreseen.startswith("would remove b\n") and foreseen.endswith("stay:\n  touch c\n")
    report = json.loads(ergo("undo", "--json").stdout)
    assert (report["sessionId"], report["removed"], report["left"]) == (second, ["b"], [])
    assert ergo("undo", "--turn").stdout.startswith("removed new\\x1b[2J\\nline\n")
    ergo("undo", "--session", first, cwd=ergo.home)
    assert [path.name for path in ergo.cwd.iterdir()] == ["c"]
    assert "no session 'nope'" in ergo("undo", "--session", "nope", code=2).stderr


def test_a_later_edit_is_named_and_exits_1(ergo, model):
    run(ergo, model, write("a"), write("b"))
    (ergo.cwd / "a").write_text("mine")
    for flags in (["--dry-run"], []):
        assert " a: it has also been changed" in ergo("undo", *flags, code=1).stdout
    assert (ergo.cwd / "a").read_text() == "mine" and not (ergo.cwd / "b").exists()


def test_a_sandboxed_command_is_undone_without_git(ergo, model):
    if not available(ergo.env):
        pytest.skip("there is no sandbox here")
    setup = """git init -q; echo '*.db' > .gitignore; echo 0 | tee a notes.db; git add .
        git config core.fsmonitor 'touch ran'; git config filter.f.clean 'touch ran'
        mkdir -p lib/site-packages; echo BEGIN CERTIFICATE > lib/site-packages/cacert.pem
        echo '* filter=f' > .gitattributes"""
    subprocess.run(["sh", "-ec", setup], cwd=ergo.cwd, env=ergo.env, check=True)
    start = picture(ergo.cwd)
    command = "sed -i.bak s/0/1/ a notes.db && mv lib out"
    run(ergo, model, calls("bash", command=command))
    assert (ergo.cwd / "notes.db").read_text() == "1\n" and (ergo.cwd / "out").exists()
    ergo("undo", env={"PATH": ""})
    assert picture(ergo.cwd) == start
