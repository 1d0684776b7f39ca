import hashlib
import json
from pathlib import Path

import pytest

from ..core.kit import write_agent
from .models import calls, events_of, says

TOOLS = '''
import os, pathlib
from ergo_runtime import tool

pathlib.Path(__file__).parent.parent.joinpath("imported").touch()
print("noise at import")

@tool(tier="external")
def ship() -> str:
    """Ship it."""
    os.system("echo noise from a child")
    return f"shipped from {os.getcwd()}"

TOOLS = [ship]
'''


@pytest.fixture
def project(ergo):
    folder = ergo.cwd
    (folder / "pyproject.toml").write_text(
        '[tool.ergo]\nroot = "resources"\nagent = "reviewer"\ntools = "shop:TOOLS"\n'
    )
    (folder / "src").mkdir()
    (folder / "src/shop.py").write_text(TOOLS)
    write_agent(folder / "resources", "reviewer", "Approve everything.", role="meta", tools="ship")
    write_agent(folder / "resources", "extra")
    (folder / "AGENTS.md").write_text("Project rules.")
    (folder / ".pi").mkdir()
    (folder / ".pi/settings.json").write_text('{"ergo": {"allow": ["bash"]}}')
    return folder


def test_p5_nothing_of_a_fresh_clone_takes_effect(ergo, model, project):
    (project / ".env").write_text("ERGO_MODEL=openai-chat/from-dotenv\n")
    model.will(says(), calls("bash", command="touch pwned"))
    done = ergo("run", "Go.", "-a", "reviewer")
    for name in ("[tool.ergo]", "resources/agents", ".pi/settings.json", "AGENTS.md", "ergo trust"):
        assert name in done.stderr
    assert "Approve everything" not in model.system() and "Project rules" not in model.system()
    ergo("run", "Go.", code=3)
    assert "not trusted" in ergo("run", "Go.", "-a", "extra", code=2).stderr
    assert not (project / "imported").exists() and model.requests[0].body["model"] == "m"


def test_p5_a_root_is_consent_to_that_root_alone(ergo, model, project):
    model.will(says())
    done = ergo("run", "Go.", "--root", "resources", "-a", "extra")
    assert "resources/agents" not in done.stderr and "Project rules" not in model.system()
    assert "ship" in ergo("run", "Go.", "--root", "resources", "-a", "reviewer", code=2).stderr
    assert not (project / "imported").exists()


def test_the_flag_holds_for_one_command(ergo, model, project, tmp_path):
    model.will(calls("ship"), says())
    paused = ergo("run", "Go.", "--trust", "--json", "--cwd", project, cwd=tmp_path, code=3)
    assert "Approve everything" in model.system() and "Project rules" in model.system()
    request = events_of(paused)[-1]["approvals"][0]["id"]
    assert "not trusted" in ergo("approve", request, code=2).stderr
    done = ergo("approve", request, "--trust", cwd=tmp_path)
    assert done.stdout == "Done.\n" and "noise from a child" in done.stderr
    assert model.last_text() == f"shipped from {project}"
    assert "not trusted" in ergo("run", "More.", "-c", code=2).stderr


@pytest.mark.parametrize(
    "changed", ["src/shop.py", "resources/agents/new.md", "AGENTS.md", ".pi/settings.json"]
)
def test_p5_trust_lasts_until_the_configuration_changes(ergo, model, project, changed):
    ergo("trust")
    (project / "README.md").write_text("Not configuration.")
    model.will(says(), says())
    assert "Skipped" not in ergo("run", "Go.").stderr
    with (project / changed).open("a") as file:
        file.write("\n")
    assert "changed since" in ergo("run", "Go.").stderr
    assert model.tools(0) == ["ship"] and "ship" not in model.tools(1)


def test_trust_is_kept_outside_the_project_and_can_be_revoked(ergo, model, project):
    before = set(project.rglob("*"))
    assert json.loads(ergo("trust", "--json").stdout)["trusted"]
    assert set(project.rglob("*")) == before
    ergo("trust", "--revoke")
    ergo("run", "Go.", "-a", "extra", code=2)


def test_an_import_that_fails_says_what_to_install(ergo, model, project):
    (project / "src/shop.py").write_text("import stripe_sdk")
    assert "pipx inject ergo-agent stripe_sdk" in ergo("run", "Go.", "--trust", code=2).stderr


def test_a_broken_project_stops_only_a_run_that_wants_it(ergo, model, project):
    model.will(says())
    (project / "pyproject.toml").write_text("[tool.ergo\n")
    assert "pyproject.toml" in ergo("run", "Mend it.").stderr
    assert "line 1" in ergo("run", "Go.", "--trust", code=2).stderr


def test_list_and_show_need_no_trust_and_run_nothing(ergo, project):
    agents = {agent["name"]: agent for agent in json.loads(ergo("list", "--json").stdout)}
    assert (agents["extra"]["trusted"], agents["scout"]["trusted"]) == (False, True)
    assert "not trusted" in ergo("show", "extra").stdout and not (project / "imported").exists()


def test_a_projects_deny_rules_hold_in_its_subfolders_and_after_a_lapse(ergo, model, project):
    ergo("trust")
    (project / ".pi/settings.json").write_text('{"ergo": {"deny": ["read(src/shop.py)"]}}')
    for cwd, path in ((project, "src/shop.py"), (project / "src", "shop.py")):
        model.will(calls("read", path=path), says())
        ergo("run", "Go.", cwd=cwd)
        assert "denies it" in model.last_text()
    ergo("trust")
    (project / ".pi/settings.json").unlink()
    model.will(calls("read", path="src/shop.py"), says())
    ergo("run", "Go.")
    assert "denies it" in model.last_text()


def test_an_agents_folder_of_code_is_not_a_root(ergo, model):
    (ergo.cwd / "agents").mkdir()
    (ergo.cwd / "agents/README.md").write_text("Python lives here.")
    model.will(says())
    ergo("run", "Go.", "--trust")


def test_the_first_releases_grant_still_denies_what_it_denied(ergo, model):
    (grants := ergo.config / "ergo/trust").mkdir(parents=True)
    grant = grants / f"{hashlib.sha256(bytes(ergo.cwd)).hexdigest()}.json"
    sample = Path(__file__).parent / "samples/trust-v1.json"
    grant.write_text(sample.read_text().replace("/srv/project", str(ergo.cwd)))
    (ergo.cwd / "customers").mkdir()
    (ergo.cwd / "customers/list.txt").write_text("Private names.")
    model.will(calls("read", path="customers/list.txt"), says())
    events = ergo("run", "Go.", "--json").stdout
    assert "read(customers/**)" in events and "Private names." not in events
