import os
import random
import resource
import shutil
import sqlite3
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest

from ergo_runtime.checkpoints import survey
from ergo_runtime.errors import InputError, ToolError

from .undo_kit import Desk, left, picture

SAMPLES = Path(__file__).parent / "samples"
MEGABYTE = random.Random(0).randbytes(10**6)


@pytest.fixture
def desk(workspace):
    return Desk(workspace)


def database(desk):
    return next(desk.checkpoints.folder.glob("*/checkpoints.db"))


def sql(desk, statement, *parameters):
    with closing(sqlite3.connect(database(desk))) as connection, connection:
        connection.execute(statement, parameters)


@pytest.mark.parametrize("files_each", [10**6, 1], ids=["alone", "with helper processes"])
def test_an_edit_that_keeps_size_and_time_is_seen(desk, workspace, monkeypatch, files_each):
    monkeypatch.setattr(survey, "_FILES_FOR_EACH_PROCESS", files_each)
    names = [f"{folder}/in/a" for folder in range(6)]
    desk.put(dict.fromkeys(names, "0"))
    start = picture(workspace)
    time.sleep(0.05)  # files that are fresher than this are always read again
    assert desk.end(desk.begin()) is None
    with desk.call():
        for name in names:
            status = os.stat(name)
            desk.put({name: "1"})
            os.utime(name, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert len(desk.undo().restored) == 6 and picture(workspace) == start


def test_what_one_command_made_is_kept_before_the_next(desk):
    with desk.call():
        desk.put({"made": "1"})
        time.sleep(0.05)
    with desk.call():
        os.remove("made")
    desk.undo(scope="turn")
    assert Path("made").read_text() == "1"


@pytest.mark.skipif(sys.platform == "darwin", reason="its file names are always Unicode")
def test_a_name_need_not_be_utf_8(desk):
    desk.put({"\udcff/\udcfe": "0"})
    with desk.call():
        shutil.rmtree("\udcff")
    assert desk.undo().restored == ("\\xff/", "\\xff/\\xfe") and os.path.isfile(b"\xff/\xfe")


def test_caches_and_the_checkpoints_themselves_are_passed_over(desk, workspace):
    desk.checkpoints.folder = workspace / "state"
    desk.checkpoints.folder.mkdir()
    before = desk.begin()
    desk.put({"__pycache__/a.pyc": "1", ".mypy_cache/a": "1"})
    assert desk.end(before) is None


def test_many_calls_at_once(desk, workspace):
    def edit(number):
        paths = [str(workspace / str(number))] if number % 2 else None
        before = desk.checkpoints.before("s", desk.workspace, paths)
        desk.put({str(number): "1"})
        return desk.checkpoints.after("s", desk.workspace, before)

    with ThreadPoolExecutor(8) as pool:
        assert len(set(filter(None, pool.map(edit, range(24))))) == 24


def test_all_that_is_stored_is_private(desk):
    desk.put({"a": "0", "b": "0"})
    with desk.call():
        desk.put({"a": "1", "b": "1", "in/c": "1"})
    desk.put({"b": "mine"})
    assert desk.undo().kept
    modes = {mode for mode, *_ in picture(desk.checkpoints.folder).values()}
    assert modes == {"0o40700", "0o100600"}


def test_past_a_limit_a_command_is_refused_and_an_edit_is_not(desk, monkeypatch):
    with open("huge", "wb") as file:
        file.truncate(survey.MAX_BYTES + 1)
    with pytest.raises(ToolError, match=r"app: .*\(20 GB\)"):
        desk.begin()
    os.remove("huge")
    monkeypatch.setattr(survey, "MAX_FILES", 5)
    desk.put(dict.fromkeys("abcdef", ""))
    with pytest.raises(ToolError, match="5 files"):
        desk.begin()
    assert desk.begin(["a"])


def test_what_is_unreadable_is_refused_before_and_undone_after(desk, workspace):
    desk.put({"in/a": "0", "b": "0"})
    start = picture(workspace)
    with desk.call():
        subprocess.run(["sh", "-c", "echo 1 | tee b c in/a; chmod 0 b c in"], check=True)
    if os.access("b", os.R_OK):
        pytest.skip("root can read anything")
    with pytest.raises(ToolError, match="can't be read"):
        desk.begin()
    assert left(desk.undo()) == {"in/a": "edited"}  # it could not be seen after the call
    desk.put({"in/a": "0"})
    assert picture(workspace) == start


def test_j3_a_full_disk_is_an_error_and_spoils_nothing(desk, workspace):
    with desk.call():
        desk.put({"big": MEGABYTE})
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (500_000, limits[1]))
    try:
        with pytest.raises(ToolError, match="disk's space"):
            desk.begin()
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert desk.undo().removed == ("big",)


def test_forgetting_frees_what_no_other_session_needs(desk):
    desk.put({"big": MEGABYTE, "a": "0"})
    with desk.call():
        os.remove("big")
    first, desk.session = desk.session, None
    with desk.call():
        os.remove("a")
    assert database(desk).stat().st_size > len(MEGABYTE)
    desk.checkpoints.forget(first)
    assert database(desk).stat().st_size < len(MEGABYTE) / 5
    assert desk.undo().restored == ("a",)
    desk.checkpoints.forget(desk.session)
    assert not os.listdir(desk.checkpoints.folder)


def test_old_checkpoints_expire_and_so_do_abandoned_workspaces(desk, workspace, monkeypatch):
    desk.put({"big": MEGABYTE})
    with desk.call():
        os.remove("big")
    abandoned = desk.checkpoints.folder / ("0" * 16)
    shutil.copytree(database(desk).parent, abandoned)
    month_ago = time.time() - 31 * 24 * 60 * 60
    os.utime(abandoned / "checkpoints.db", (month_ago, month_ago))
    sql(desk, "UPDATE checkpoints SET time = ?", month_ago)
    sql(desk, "UPDATE counters SET value = ? WHERE name = 'tidied'", month_ago)
    desk.end(desk.begin())
    assert not abandoned.exists() and database(desk).stat().st_size < len(MEGABYTE) / 5
    with pytest.raises(InputError, match="30 days"):
        desk.undo()


@pytest.mark.parametrize(
    ("damage", "message"),
    [("UPDATE chunks SET data = x'00'", "damaged"), ("PRAGMA user_version = 2", "Upgrade")],
)
def test_a_damaged_or_newer_store_restores_nothing(desk, damage, message):
    desk.put({"a": "0"})
    with desk.call():
        desk.put({"a": "1"})
    sql(desk, damage)
    with pytest.raises(ToolError, match=message):
        desk.undo()
    assert os.listdir() == ["a"] and Path("a").read_text() == "1"


def test_format_1_can_still_be_undone(desk, workspace):
    desk.put({"edited": "new\n", "made": "new\n"})
    for name in os.listdir():
        os.chmod(name, 0o644)
    vault = desk.checkpoints.folder / "0123456789abcdef"
    vault.mkdir(parents=True)
    with closing(sqlite3.connect(vault / "checkpoints.db")) as connection:
        connection.executescript((SAMPLES / "checkpoints-v1.sql").read_text())
    desk.run()
    desk.started(f"{vault.name}-000000000001")
    sql(desk, "UPDATE checkpoints SET root = ?, session = ?", bytes(workspace), desk.session)
    assert not desk.undo().left
    assert {name: state for name, state in picture(workspace).items() if name != "."} == {
        "edited": ("0o100644", b"old\n", None),
        "link": (oct(os.lstat("link").st_mode), None, "edited"),
        "bin": ("0o40750", None, None),
        "bin/run": ("0o100755", b"#!/bin/sh\n", None),
    }
