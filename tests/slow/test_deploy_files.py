"""The files in deploy/, through their own tools' parsers. Nothing here builds or starts them."""

import json
import re
import shutil
import subprocess
import sys
import zipfile

import botocore.session
import dockerfile
import pytest
from botocore.validate import ParamValidator

from ergo_cli.commands.serve import DEFAULT_PORT, ServiceOptions
from ergo_runtime.providers.table import PROVIDERS
from ergo_service.config import SECRET_VARIABLE

from ..cli.docs_shell import REPOSITORY, command_tree
from .servers_kit import Server

DEPLOY = REPOSITORY / "deploy"
STEPS = dockerfile.parse_file(str(DEPLOY / "Dockerfile"))
IMAGE = {step.cmd.upper(): step.value for step in STEPS}
"""The last of each instruction."""


def check_process(words, variables, mounts, stop_seconds):
    """`ergo` takes the command and the variables, and they fit the image."""
    command = command_tree().commands[words[0]]
    given = command.make_context("ergo", list(words[1:])).params
    assert (given["host"], given["port"]) == ("0.0.0.0", DEFAULT_PORT)
    assert set(mounts) == set(IMAGE["VOLUME"])
    assert str(given["data"]).startswith(tuple(mounts))
    assert stop_seconds > ServiceOptions.drain_seconds + 20
    known = {parameter.envvar for parameter in command.params} | {"ERGO_MODEL", "ERGO_BASE_URL"}
    known |= {name for provider in PROVIDERS.values() for name in provider.key_variables}
    assert [name for name in variables if not (name in known or SECRET_VARIABLE.match(name))] == []


def test_the_image_runs_ergo_as_an_ordinary_user():
    assert set(IMAGE) <= {name.upper() for name in dockerfile.all_cmds()}
    assert (IMAGE["ENTRYPOINT"], IMAGE["USER"]) == (("ergo",), ("10001:10001",))
    assert IMAGE["EXPOSE"] == (str(DEFAULT_PORT),)
    assert IMAGE["HEALTHCHECK"][-1].endswith(f":{DEFAULT_PORT}/healthz")
    check_process(IMAGE["CMD"], [], IMAGE["VOLUME"], 60)


def test_what_the_image_copies_is_enough_for_a_wheel(tmp_path):
    admitted = re.findall(r"^!(.*)", (DEPLOY / "Dockerfile.dockerignore").read_text(), re.MULTILINE)
    copies = (step for step in STEPS if step.cmd.upper() == "COPY" and not step.flags)
    sources = [name for step in copies for name in step.value[:-1]]
    assert sorted(sources) == sorted(admitted)
    for name in sources:
        copy = shutil.copytree if (REPOSITORY / name).is_dir() else shutil.copy
        copy(REPOSITORY / name, tmp_path / name)
    subprocess.run([sys.executable, "-m", "build", "--wheel", tmp_path], check=True)
    with zipfile.ZipFile(next(tmp_path.glob("dist/*.whl"))) as wheel:
        assert "ergo_service/console/index.html" in wheel.namelist()


def test_compose_reads_its_file(ergo):
    def read(**variables):
        command = [Server().program("docker-compose"), "-f", DEPLOY / "compose.yaml", "config"]
        command += ["--format", "json"]
        return subprocess.run(command, env=ergo.env | variables, capture_output=True, text=True)

    assert "ERGO_TOKEN is missing" in read(MYSQL_PASSWORD="p").stderr
    done = read(ERGO_TOKEN="t", MYSQL_PASSWORD="p")
    assert (done.returncode, done.stderr) == (0, "")
    services = json.loads(done.stdout)["services"]
    for service in (services["api"], services["worker"]):
        mounts, variables = [each["target"] for each in service["volumes"]], service["environment"]
        assert service["stop_grace_period"] == "1m0s"
        check_process(service["command"], variables, mounts, 60)
        assert variables["ERGO_DATABASE_URL"] == "mysql://ergo:p@mysql/ergo"
    ports = [port for service in services.values() for port in service.get("ports", ())]
    assert [port["host_ip"] for port in ports] == ["127.0.0.1"]
    words = services["temporal"]["command"]
    asking = [Server().program("temporal"), *words[:2], "--help"]
    offered = subprocess.run(asking, env=ergo.env, capture_output=True, text=True).stdout.split()
    assert [word for word in words if word.startswith("--") and word not in offered] == []


@pytest.mark.parametrize("name", ["api", "worker"])
def test_ecs_would_take_the_task_definition(name):
    """Only the API's description is loaded. There is no client, so no credentials are sought."""
    task = json.loads((DEPLOY / f"ecs/{name}.json").read_text())
    ecs = botocore.session.get_session().get_service_model("ecs")
    shape = ecs.operation_model("RegisterTaskDefinition").input_shape
    assert ParamValidator().validate(task, shape).generate_report() == ""
    assert list(unknown_choices(task, shape)) == []
    (container,) = task["containerDefinitions"]
    plain, secret = (
        [each["name"] for each in container[key]] for key in ("environment", "secrets")
    )
    assert not any(map(SECRET_VARIABLE.match, plain))
    mounts = {each["containerPath"]: each["sourceVolume"] for each in container["mountPoints"]}
    assert set(mounts.values()) == {volume["name"] for volume in task["volumes"]}
    check_process(container["command"], plain + secret, mounts, container["stopTimeout"])
    assert container["healthCheck"]["command"] == list(IMAGE["HEALTHCHECK"])


def unknown_choices(value, shape):
    """botocore leaves these to the server."""
    if shape.type_name == "structure":
        for key, member in value.items():
            yield from unknown_choices(member, shape.members[key])
    elif shape.type_name == "list":
        for member in value:
            yield from unknown_choices(member, shape.member)
    elif shape.type_name == "string" and shape.enum and value not in shape.enum:
        yield value
