from .access_kit import named
from .kit import Server, call, prepare


def check_proposals(ergo, api):
    files = [ergo.home / f"outside-{n}.txt" for n in range(4)]
    run = api.run([call("write", path=str(file), content="new\n") for file in files], "Proposed.")
    query = f"/v1/proposals?sessionId={run['sessionId']}"
    applied, dropped, outdated, voided = found = api.get(query)["items"]
    assert [one["id"] for one in found] == [one["id"] for one in run["proposals"]]
    assert applied["runId"] == run["id"] and "+new" in applied["diff"]

    def post(client, proposal, verb, **options):
        return client.post(f"/v1/proposals/{proposal['id']}/{verb}", **options)

    for verb in ("apply", "drop"):
        post(named(api, "run", caller="operator"), applied, verb, code=403)
        post(named(api, "approve"), applied, verb, code=404)
    approver = named(api, "approve", caller="operator")
    asking = call("questionnaire", questions=[{"id": "q", "prompt": "Well?"}])
    paused = api.run(asking, "Done.", sessionId=run["sessionId"])
    queued = post(approver, applied, "apply", code=202)
    assert post(approver, applied, "apply")["id"] == queued["id"]
    assert api.get(query)["items"][0]["applyingRunId"] == queued["id"]
    post(approver, dropped, "drop", code=204)
    assert not any(file.exists() for file in files)
    api.post(f"/v1/approvals/{paused['approvals'][0]['id']}/deny")
    done = api.wait(queued)
    assert (done["status"], done["metadata"]["appliedBy"]) == ("completed", approver.name)
    post(approver, applied, "apply", code=404)
    post(approver, dropped, "apply", code=404)

    files[2].write_text("by hand")
    assert post(approver, outdated, "apply?wait=50")["status"] == "failed"
    assert [f.exists() and f.read_text() for f in files] == ["new\n", False, "by hand", False]
    assert api.run("Next.", sessionId=run["sessionId"])["agent"] == "lead"
    assert api.get(query)["items"] == [voided]
    api.post(f"/v1/sessions/{run['sessionId']}/branch", {"to": 0})
    assert not api.get(query)["items"]


def test_a_proposal_is_applied_once_or_dropped(ergo, puppet):
    with Server(ergo, *prepare(ergo, puppet), "--permission-mode", "propose") as server:
        check_proposals(ergo, server.api)
