import subprocess

from ..service.kit import TOKEN, Puppet, Server, prepare, slow


def test_curl_reads_a_run_to_its_result(ergo):
    with Puppet() as model, Server(ergo, *prepare(ergo, model)) as server:
        url = f"{server.url}/v1/runs/{server.api.start(slow(0.5, 'Hello.'))['id']}/events"
        command = ["curl", "-fsSN", "--noproxy", "*", "-H", f"Authorization: Bearer {TOKEN}", url]
        last = subprocess.check_output(command, text=True, timeout=60).split("\n\n")[-2]
        key, data = last.split("\n")
        assert data.startswith('data: {"type":"result"')
        again = [*command, "-H", f"Last-Event-ID:{key[3:]}", "-w", "%{http_code}"]
        assert subprocess.check_output(again, text=True, timeout=60) == "204"
