import pytest

from ergo_runtime.permissions.sandbox import available

from ..core.tool_kit import plant
from .models import calls, says

ACCEPT = ("run", "Go.", "--permission-mode", "acceptEdits")


def test_accept_edits_runs_a_command_in_the_sandbox(ergo, model):
    if not available(ergo.env):
        pytest.skip("there is no sandbox here")
    script = "cat .env a.csv ~/.pi/agent/auth.json; echo made > made; echo out > ../out"
    plant(ergo.cwd, {".env": "SECRET", "a.csv": "SECRET", "build.sh": script})
    plant(ergo.config, {"auth.json": '{"note": "SECRET"}'})
    model.will(calls("bash", command="sh build.sh"), says())
    ergo(*ACCEPT, "--deny", "read(*.csv)")
    assert "`unconfined: true`" in model.last_text() and "SECRET" not in model.last_text()
    assert (ergo.cwd / "made").exists() and not (ergo.cwd.parent / "out").exists()


def test_without_a_sandbox_the_command_asks(ergo, model):
    model.will(calls("bash", command="echo made > made; ./build"))
    ergo(*ACCEPT, env={"PATH": str(ergo.home)}, code=3)
    assert not (ergo.cwd / "made").exists()
