from ..core.kit import write_agent
from .access_kit import named
from .kit import Server, delegate, prepare


def test_a_caller_s_export_lacks_the_instructions_that_a_delegation_recorded(ergo, puppet):
    arguments, root = prepare(ergo, puppet), ergo.home / "root"
    write_agent(root, "lead", role="main", tools="subagent", delegates="'*'")
    for number in range(40):
        write_agent(root, f"expert-{number}", f"Know area {number}.", role="meta", tools="read")
    with Server(ergo, *arguments) as server:
        caller = named(server.api)
        run = caller.run(delegate("expert-7", "Inner."), "Outer.")
        path = f"/v1/sessions/{run['sessionId']}/export?format=jsonl"
        assert b"Know area 7." in server.api.request("GET", path).raw
        assert b"Know area" not in caller.request("GET", path).raw
