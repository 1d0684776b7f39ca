import json
import subprocess
from contextlib import ExitStack

from ..service.events_kit import read
from ..service.kit import TOKEN, Puppet, Server, prepare, slow, status, until
from .mcp_kit import npm_installed
from .servers_kit import steady_port

# It prints each message, and ends when the server tells it not to reconnect.
EVENT_SOURCE = """
import { EventSource } from "eventsource";
const [url, token] = process.argv.slice(1);
const Authorization = `Bearer ${token}`;
const source = new EventSource(url, {
  fetch: (to, init) => fetch(to, { ...init, headers: { ...init.headers, Authorization } }),
});
source.onmessage = (message) => console.log(message.data);
"""


def test_curl_reads_a_run_to_its_result(ergo):
    with Puppet() as model, Server(ergo, *prepare(ergo, model)) as server:
        url = f"{server.url}/v1/runs/{server.api.start(slow(0.5, 'Hello.'))['id']}/events"
        command = ["curl", "-fsSN", "--noproxy", "*", "-H", f"Authorization: Bearer {TOKEN}", url]
        last = subprocess.check_output(command, text=True, timeout=60).split("\n\n")[-2]
        key, data = last.split("\n")
        assert data.startswith('data: {"type":"result"')
        again = [*command, "-H", f"Last-Event-ID:{key[3:]}", "-w", "%{http_code}"]
        assert subprocess.check_output(again, text=True, timeout=60) == "204"


def test_an_event_source_follows_a_run_through_a_restart_and_then_stops(ergo):
    folder, port, output = (
        npm_installed("eventsource@4.1.0").parent,
        steady_port(),
        ergo.cwd / "out",
    )
    with Puppet() as model, ExitStack() as stack:
        arguments = prepare(ergo, model)
        first = stack.enter_context(Server(ergo, *arguments, port=port))
        run = first.api.start(status(429, "At last.", **{"Retry-After": "3600"}))
        path = f"/v1/runs/{run['id']}/events"
        command = ["node", "--input-type=module", "-e", EVENT_SOURCE, first.url + path, TOKEN]
        node = subprocess.Popen(command, cwd=folder, stdout=stack.enter_context(output.open("w")))
        stack.callback(node.kill)
        until(lambda: '"type":"result"' in output.read_text())
        assert first.stop() == 0
        api = stack.enter_context(Server(ergo, *arguments, port=port)).api
        api.post(f"/v1/runs/{run['id']}/resume")
        assert node.wait(60) == 0
        seen = [json.loads(line) for line in output.read_text().splitlines()]
        assert [e | {"id": e["seq"]} for e in seen if "seq" in e] == read(api, path)
        assert seen[-1]["text"] == "At last."
