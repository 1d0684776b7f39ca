import asyncio
import os
import random
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from ergo_runtime import Policy, tool
from ergo_runtime.errors import ErgoError, InputError, SessionBusy
from ergo_runtime.testing import call

from .kit import BYPASS, write_agent
from .undo_kit import Desk, left, picture

EDITS = Policy("acceptEdits")


@pytest.fixture
def desk(workspace):
    return Desk(workspace)


def sh(line):
    subprocess.run(["sh", "-ec", line], check=True)


def write(path, content):
    return call("write", path=path, content=content)


def test_runs_and_turns_are_undone_latest_first(desk, workspace):
    start = picture(workspace)
    desk.run(write("new/deep/a", "1"), policy=EDITS)
    first = picture(workspace)
    desk.run(write("new/deep/a", "2"), [write("b", "1"), write("c", "1")], policy=EDITS)
    desk.run(call("read", path="b"))
    assert desk.undo(scope="turn").removed == ("b", "c")
    assert Path("new/deep/a").read_text() == "2"
    assert desk.undo().restored == ("new/deep/a",) and picture(workspace) == first
    assert desk.undo().removed == ("new/", "new/deep/", "new/deep/a")
    assert picture(workspace) == start and desk.undo().workspace is None


def test_the_model_is_told_and_can_write_the_file_again(desk):
    desk.put({"a": "0"})
    desk.run(write("a", "1"), policy=EDITS)
    desk.undo()
    played = desk.run(write("a", "2"), policy=EDITS)
    assert "undid" in str(played.model.requests[0].messages) and Path("a").read_text() == "2"


def test_a_turn_takes_in_its_delegates_and_a_hosts_own_tools(desk, workspace):
    @tool(tier="reversible", writes="folder")
    def clear(folder: str) -> str:
        """Delete a folder."""
        shutil.rmtree(folder)
        return "Gone."

    write_agent(desk.root, "agent", tools="subagent", delegates="middle")
    write_agent(desk.root, "middle", tools="subagent, write", delegates="leaf")
    write_agent(desk.root, "leaf", tools="clear")
    desk.put({"data/in/x": "x"})
    start = picture(workspace)
    script = {
        "agent": [call("subagent", agent="middle", task="Go."), "Done."],
        "middle": [write("a", "1"), call("subagent", agent="leaf", task="Go."), "Done."],
        "leaf": [call("clear", folder="data"), "Done."],
    }
    desk.run(script, policy=EDITS, tools=[clear])
    assert os.listdir() == ["a"]
    desk.undo(scope="turn")
    assert picture(workspace) == start


def test_unconfined_commands_are_named_and_writes_outside_are_covered(desk, workspace):
    outside = workspace.parent / "outside"
    outside.write_text("0")
    desk.run(write(str(outside), "1"), call("bash", command="touch b"), policy=BYPASS)
    desk.run(call("bash", command="touch c"), policy=BYPASS)
    report = desk.undo()
    assert report.uncovered == ("touch b", "touch c") and outside.read_text() == "0"
    assert sorted(os.listdir()) == ["b", "c"] and desk.undo().uncovered == ()


MESS = """
rm -r tree; echo new > tree; rm plain; mkdir -p plain/in; echo x > plain/in/x
rm link; mkdir link; ln -sf nowhere crlf; chmod 600 run.sh; chmod 700 . empty; mv ignored.db moved
chmod u+w locked; rm locked/x; echo y > locked/y; chmod u-w locked; mkfifo pipe
mkdir -p made/__pycache__; echo 1 > made/__pycache__/m.pyc; echo x >> big; rm odd*; echo 1 > k.pem
"""


def set_table(desk):
    desk.put({"tree/a/b": "b", "plain": "", "crlf": b"\xef\xbb\xbfa\r\n\xff\0", "run.sh": "#!"})
    desk.put({".gitignore": "*.db", "ignored.db": "rows", "locked/x": "x", "odd\n\x1b é": "?"})
    desk.put({"big": random.Random(1).randbytes(2_500_000)})
    sh("mkdir empty; ln -s tree link; chmod 755 run.sh; chmod 555 locked")
    return picture(desk.folder)


def test_all_that_a_command_can_do_is_undone_as_the_dry_run_said(desk, workspace):
    start = set_table(desk)
    with desk.call():
        sh(MESS)
    changed, foreseen = picture(workspace), desk.undo(dry_run=True)
    assert picture(workspace) == changed
    report = desk.undo()
    assert picture(workspace) == start and not report.left and not foreseen.left
    assert (foreseen.restored, foreseen.removed) == (report.restored, report.removed)
    assert Path(report.kept, "undone/moved").read_text() == "rows"


def test_an_undo_that_is_killed_anywhere_is_finished_by_the_next(desk, workspace):
    script = """if True:
        import os, sys
        from asyncio import run
        from ergo_runtime.checkpoints.undo import Checkpoints, undo
        from ergo_runtime.sessions.file_store import FileStore
        state, session = sys.argv[1:]
        checkpoints = Checkpoints(f"{state}/checkpoints")
        def dying(function):
            def call(*arguments, **options):
                result = function(*arguments, **options)
                if not next(lives, 0):
                    os._exit(9)
                return result
            return call
        for name in "mkdir", "rmdir", "rename", "replace", "symlink", "unlink", "fchmod":
            setattr(os, name, dying(getattr(os, name)))
        for count in range(100):
            if not os.fork():
                lives = iter([1] * (count // 8))
                run(undo(FileStore(f"{state}/sessions"), checkpoints, session))
                os._exit(0)
            if not os.wait()[1]:
                sys.exit(print(count))
    """
    start = set_table(desk)
    with desk.call():
        sh(MESS.replace("rm locked/x; echo y > locked/y;", ""))
    command = [sys.executable, "-c", script, desk.state, desk.session]
    assert int(subprocess.run(command, check=True, capture_output=True).stdout) > 15
    assert picture(workspace) == start and desk.undo().workspace is None


def test_the_users_edits_stay_and_the_rest_is_restored(desk):
    desk.put(dict.fromkeys(["later", "between", "before", "deleted", "fine"], "0"))
    with desk.call():
        sh("mkdir made; for f in later between deleted fine made/a; do echo 1 > $f; done")
    desk.put({"between": "mine", "before": "mine", "other": "mine"})
    with desk.call():
        sh("echo 2 >> between; echo 2 >> before")
    sh("echo mine > later; echo mine > made/b; rm deleted")
    report = desk.undo()
    edited = dict.fromkeys(["between", "deleted", "later"], "edited")
    assert left(report) == {**edited, "made/": "not_empty"}
    found = {str(path): path.read_text() for path in Path().rglob("*") if path.is_file()}
    assert found == {
        "later": "mine\n",
        "between": "mine2\n",
        "made/b": "mine\n",
        "before": "mine",
        "other": "mine",
        "fine": "0",
    }
    assert Path(report.kept, "earlier/later").read_text() == "0"


def test_nothing_is_written_through_a_link_that_replaced_a_folder(desk, workspace):
    desk.put({"src/a": "0", "src/gone": "0"})
    with desk.call():
        sh("echo 1 > src/a; echo 1 > src/new; rm src/gone")
    sh("mv src ../elsewhere; ln -s ../elsewhere src")
    before = picture(workspace.parent / "elsewhere")
    assert left(desk.undo()) == dict.fromkeys(["src/a", "src/gone", "src/new"], "no_folder")
    assert picture(workspace.parent / "elsewhere") == before


def test_git_is_never_touched(desk, workspace):
    desk.put({".git/index": "0", "a": "0"})
    with desk.call():
        desk.put({".git/index": "1", "a": "1", "clone/.git/HEAD": "1"})
    with desk.call(".git/config"):
        desk.put({".git/config": "1"})
    before = picture(workspace / ".git")
    assert left(desk.undo()) == {".git/config": "git", "clone/": "not_empty", "clone/.git": "git"}
    assert picture(workspace / ".git") == before and Path("a").read_text() == "0"


def test_a_secret_is_not_copied_for_a_command_and_so_never_removed(desk):
    desk.put({"conf/.env": "KEY=swordfish", "conf/a": "0"})
    with desk.call():
        sh("mv conf moved")
    assert not any(b"swordfish" in path.read_bytes() for path in desk.state.rglob("*.db"))
    assert left(desk.undo())["conf/.env"] == "no_copy"
    assert Path("moved/.env").read_text() == "KEY=swordfish" and Path("conf/a").exists()


def test_a_file_with_two_names_keeps_them(desk, workspace):
    desk.put({"a": "0"})
    os.link("a", other := workspace.parent / "other")
    desk.run(write("a", "longer"), policy=BYPASS)
    assert other.read_text() == "longer"
    desk.undo()
    assert other.read_text() == "0" and other.samefile("a") and os.listdir() == ["a"]


def test_a_file_too_large_to_edit_is_refused_before_it_is_copied(desk, workspace):
    desk.put({"a": "0"})
    os.truncate("a", 51 << 20)
    played = desk.run(
        call("edit", path="a", edits=[{"oldText": "0", "newText": "1"}]), policy=EDITS
    )
    assert "over 50 MB" in played.tool_results[0].content[0].text
    assert not desk.checkpoints.folder.exists()


def test_calls_that_overlap_are_not_taken_for_the_user(desk, workspace):
    desk.put({"a": "0"})
    start, one, two = picture(workspace), desk.begin(), desk.begin()
    desk.put({"a": "1", "b": "1"})
    with desk.call("a"):
        desk.put({"a": "2"})
    desk.end(two)
    desk.put({"a": "3"})
    desk.end(one)
    assert not desk.undo().left and picture(workspace) == start


def test_a_call_that_was_cut_off_gets_back_what_is_missing_and_overwrites_nothing(desk):
    desk.put({"gone/a": "0", "changed": "0"})
    desk.begin()
    sh("rm -r gone; echo 1 > changed; echo 1 > new")
    report = desk.undo()
    assert report.restored == ("gone/", "gone/a")
    assert left(report) == {"changed": "cut_off", "new": "cut_off"}
    assert Path("changed").read_text() == "1\n"
    assert Path(report.kept, "earlier/changed").read_text() == "0"


def test_a_failed_undo_is_not_recorded_and_can_be_finished(desk, workspace, monkeypatch):
    def full(*_, **__):
        raise OSError(28, "No space left on device")

    desk.put({"a": "0"})
    start = picture(workspace)
    desk.run(write("a", "1"), policy=EDITS)
    with monkeypatch.context() as patch, pytest.raises(ErgoError, match=r"app/a: .*No space"):
        patch.setattr(os, "fchmod", full)
        desk.undo()
    assert os.listdir() == ["a"] and Path("a").read_text() == "1"
    assert desk.undo().restored == ("a",) and picture(workspace) == start


def test_j2_j4_a_busy_session_a_moved_workspace_and_a_fork_are_refused(desk, workspace):
    desk.run(write("a", "1"), policy=EDITS)
    lease = asyncio.run(desk.store.acquire(desk.session))
    with pytest.raises(SessionBusy):
        desk.undo()
    asyncio.run(desk.store.release(lease))
    moved = workspace.rename(workspace.with_name("moved"))
    with pytest.raises(InputError, match="app: The workspace is no longer here"):
        desk.undo()
    moved.rename(workspace)
    shutil.copy(desk.store.path(desk.session), desk.store.path("fork"))
    desk.session = "fork"
    with pytest.raises(InputError, match="before a fork"):
        desk.undo()
    assert Path("a").exists()


def mutate(chance):
    path = Path(*chance.choices("abc", k=chance.randint(1, 3)))
    for parent in reversed(path.parents):
        if parent.is_symlink() or parent.is_file():
            parent.unlink()
        parent.mkdir(exist_ok=True)
    action = chance.choice(["write", "write", "mode", "delete", "link", "folder", "swap"])
    if action == "write" and not path.is_symlink() and not path.is_dir():
        path.write_text(str(chance.randrange(3)))
    elif action == "mode" and not path.is_symlink() and path.exists():
        path.chmod(chance.choice([0o700, 0o750, 0o777]))
    elif action == "swap":
        for old, new in ("at", "ba", "tb"):
            if os.path.lexists(old):
                os.rename(old, new)
    else:
        shutil.rmtree(path, ignore_errors=True)
        path.unlink(missing_ok=True)
        if action == "link":
            path.symlink_to(chance.choice("abc"))
        elif action == "folder":
            path.mkdir()


@pytest.mark.parametrize("seed", range(8))
def test_random_runs_are_undone_one_by_one(desk, workspace, seed):
    chance, pictures = random.Random(seed), []
    for _ in range(5):
        desk.run()
        start = picture(workspace)
        for _ in range(chance.randint(1, 3)):
            with desk.call():
                for _ in range(chance.randint(1, 6)):
                    mutate(chance)
        pictures += [start] if picture(workspace) != start else []
    for expected in reversed(pictures):
        foreseen, report = desk.undo(dry_run=True), desk.undo()
        assert not report.left and not foreseen.left and picture(workspace) == expected
        assert (foreseen.restored, foreseen.removed) == (report.restored, report.removed)
