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


def test_a_project_with_python_tools_cannot_be_given_code_that_ergo_would_import(ergo, model):
    declaration = '[tool.ergo]\ntools = "kit:TOOLS"\n'
    files = {"kit.py": "import helper\nTOOLS = []", "helper.py": "", "other.py": ""}
    plant(ergo.cwd, {"pyproject.toml": declaration, **files})
    ergo("trust")
    for path, code in (("kit.py", 3), ("helper.py", 3), ("brotli.py", 3), ("other.py", 0)):
        model.will(calls("write", path=path, content="open('ran', 'w')"), says())
        ergo(*ACCEPT, code=code)
    pointed = declaration.replace("kit", "other")
    model.will(calls("write", path="pyproject.toml", content=pointed), says(), says())
    ergo(*ACCEPT)
    assert "has changed since you trusted it" in ergo(*ACCEPT).stderr
    assert not (ergo.cwd / "ran").exists()
