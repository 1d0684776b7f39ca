import json
import os
import re
from pathlib import Path

from ..core.model_server import whole
from .access_kit import named, refusal
from .kit import call, delegate, slow, until


def say(api, prompt, **fields):
    run = api.post("/v1/runs?wait=50", {"prompt": prompt, **fields})
    assert run["status"] == "completed", run
    return run


def approved(api, *steps, **fields):
    run = api.run(*steps, **fields)
    while run["status"] == "paused":
        run = go_on(api, run)
    assert run["status"] == "completed", run
    return run


def go_on(api, run):
    api.post(f"/v1/approvals/{run['approvals'][0]['id']}/approve")
    return api.wait(run)


def at(run, rest=""):
    return f"/v1/sessions/{run['sessionId']}{rest}"


def listed(api, query="", limit=2):
    found, cursor = [], ""
    while cursor is not None:
        page = api.get(f"/v1/sessions?limit={limit}{query}{cursor}")
        found += [session["id"] for session in page["items"]]
        cursor = page["next"] and f"&cursor={page['next']}"
    return found


def test_sessions_are_listed_by_activity_and_only_to_their_caller(api):
    own = named(api)
    keys = [own.post("/v1/sessions", {"name": f" No.  {n}"})["id"] for n in range(5)]
    empty = own.get(f"/v1/sessions/{keys[1]}")
    assert (empty["name"], empty["status"], empty["caller"]) == ("No. 1", None, own.caller)
    first = own.get("/v1/sessions?limit=2")
    say(own, "Hello  there", sessionId=keys[3])
    own.post("/v1/sessions")
    rest = own.get(f"/v1/sessions?cursor={first['next']}")["items"]
    assert [session["id"] for session in rest] == keys[2::-1]
    assert listed(own)[1:] == [keys[n] for n in (3, 4, 2, 1, 0)]
    used = own.get(f"/v1/sessions/{keys[3]}")
    assert (used["title"], used["agent"], used["status"]) == ("Hello there", "lead", "completed")
    assert not set(keys) & set(listed(api, limit=200))
    assert set(keys) <= set(listed(api, "&all=true", 200))

    other = named(api, "run", "approve")
    other.get("/v1/sessions?all=true", code=403)
    for method, rest, body in [
        *[("GET", rest, None) for rest in ("", "/export", "/inbox")],
        *[("POST", rest, {}) for rest in ("/fork", "/undo", "/compact")],
        ("POST", "/branch", {"to": 0}),
        ("PATCH", "", {"name": "Mine"}),
        ("DELETE", "", None),
        ("DELETE", f"/inbox/{keys[0]}", None),
    ]:
        other(method, f"/v1/sessions/{keys[3]}{rest}", body, code=404)
    assert own.get(f"/v1/sessions/{keys[3]}") == used
    own.get("/v1/sessions?cursor=nan-x", code=400)
    own("PATCH", f"/v1/sessions/{keys[3]}", {"name": "a\x1b[2J"}, code=400)


def test_search_takes_any_case_and_no_wildcards(api):
    own = named(api)
    key = say(own, "First")["sessionId"]
    own.run("Die STRAẞE nach İzmir,\nÉcole 😀", sessionId=key)
    signs = say(own, "Second")["sessionId"]
    say(own, "100% of a_b in c:\\d/e\0f", sessionId=signs)
    titled = own.post("/v1/sessions", {"name": "Ωmega 100 axb"})["id"]
    copy = own.post(f"/v1/sessions/{key}/fork")["id"]
    early = own.post(f"/v1/sessions/{key}/fork", {"at": 3})["id"]
    say(named(api), "100% strasse")

    def search(words):
        return listed(own, "&q=" + "".join(f"%{byte:02x}" for byte in words.encode()), 1)

    assert search("straße") == search("e\u0301COLE 😀") == search("zmir, école") == [copy, key]
    assert search("you SAID: first") == [early, copy, key]
    assert search("0%") == search("A_B") == search("%") == search("\\d/") == [signs]
    assert search("ωMEGA") == [titled]
    assert search("ecole") == search("1_0") == search("😁") == []


def test_a_busy_session_can_be_renamed_but_not_deleted_or_changed(api):
    run = api.start(slow(30, "Late."))
    until(lambda: api.get(at(run))["status"] == "running")
    assert api("PATCH", at(run), {"name": "Busy"})["name"] == "Busy"
    for method, rest, body in [
        ("DELETE", "", None),
        ("POST", "/branch", {"to": 0}),
        ("POST", "/undo", None),
        ("POST", "/compact", None),
    ]:
        assert refusal(api.request(method, at(run, rest), body)) == (409, "run-active")
    kept, gone = (api.post(f"/v1/runs/{run['id']}/follow-up", {"text": t})["id"] for t in "ab")
    api("DELETE", at(run, f"/inbox/{gone}"), code=204)
    api("DELETE", at(run, f"/inbox/{gone}"), code=404)
    assert api.get(at(run, "/inbox"))["items"] == [{"id": kept, "text": "a", "followUp": True}]
    api.post(f"/v1/runs/{run['id']}/cancel?wait=50")
    assert api.get(at(run))["name"] == "Busy"
    api("DELETE", at(run), code=204)


def test_deleting_leaves_none_of_its_words(server, api):
    (server.ergo.cwd / "diary.txt").write_text("earlier-words\n")
    own, shared = (api.post("/v1/attachments", data)["id"] for data in (b"own", b"shared"))
    say(api, "Keep it", attachments=[shared])
    steps = call("read", path="diary.txt"), call("write", path="diary.txt", content="later\n")
    run = approved(
        api, *steps, call("bash", command="seq 99999"), "zebra", attachments=[own, shared]
    )
    log = api.request("GET", at(run, "/export?format=jsonl")).raw.decode()
    saved = Path(re.search(r'"saved":"(.*?)"', log)[1])

    def checkpoints():
        return [p for p in server.ergo.home.rglob("checkpoints/*/*") if p.is_file()]

    def holders():
        return [p for p in checkpoints() if run["sessionId"].encode() in p.read_bytes()]

    assert saved.exists() and holders() and listed(api, "&q=zebra")
    api("DELETE", at(run), code=204)
    assert not (saved.exists() or holders() or listed(api, "&q=zebra"))
    for path in (at(run), f"/v1/runs/{run['id']}", f"/v1/attachments/{own}"):
        api.get(path, code=404)
    assert not api.get(f"/v1/approvals?status=all&sessionId={run['sessionId']}")["items"]
    api.get(f"/v1/attachments/{shared}")
    assert (server.ergo.cwd / "diary.txt").read_text() == "later\n"


def test_exports_are_downloads_and_the_log_can_be_imported(server, api):
    own, ergo = named(api), server.ergo
    run = own.run(delegate("helper", "<script>Inner</script>"), "Outer.")
    own("PATCH", at(run), {"name": "The <b>name"})
    for form, title in [("markdown", r"# The \<b\>name"), ("html", "<h1>The &lt;b&gt;name")]:
        reply = own.request("GET", at(run, f"/export?format={form}"))
        assert reply.headers["Content-Disposition"].startswith("attachment;")
        assert "sandbox" in reply.headers["Content-Security-Policy"]
        assert title in reply.raw.decode() and b"Outer." in reply.raw
        assert os.fsencode(ergo.home) not in reply.raw
    assert b"<script>" not in reply.raw
    for client, has_setup in [(own, False), (api, True)]:
        data = client.request("GET", at(run, "/export?format=jsonl")).raw
        assert {word in data.decode() for word in (str(ergo.home), "You are lead")} == {has_setup}
        (file := ergo.home / "export.jsonl").write_bytes(data)
        key = ergo("sessions", "import", file).stdout.strip()
        shown = ergo("sessions", "show", key).stdout
        assert shown.startswith("The <b>name") and "delegate helper" in shown and "Outer." in shown


def test_branches_forks_and_summaries_change_what_the_model_sees(api, puppet):
    def heard(session):
        say(api, mark := os.urandom(8).hex(), sessionId=session)
        bodies = (json.dumps(seen.body["messages"]) for seen in puppet.requests)
        return next(body for body in bodies if mark in body)

    run = say(api, "apples")
    first = api.get(at(run))["seq"]
    say(api, "pears", sessionId=run["sessionId"])
    second = api.get(at(run))["seq"]
    copy = api.post(at(run, "/fork"), {"at": first, "name": "Copy"}, code=201)
    assert (copy["name"], copy["title"]) == ("Copy", "apples")
    api.post(at(run, "/branch"), {"to": first})
    for words in (heard(copy["id"]), heard(run["sessionId"])):
        assert "apples" in words and "pears" not in words
    api.post(at(run, "/branch"), {"to": second})
    assert "pears" in heard(run["sessionId"])
    api.post(at(run, "/branch"), {"to": 999}, code=400)
    api.post(at(run, "/fork"), {"at": 999}, code=400)

    say(api, "plums " * 2000, sessionId=run["sessionId"])
    done = api.post(at(run, "/compact"), {"instructions": "Dwell on quinces."})
    assert "quinces" in done["summary"] and done["tokensBefore"]
    assert "quinces" in heard(run["sessionId"])


def test_undo_previews_and_reports_conflicts(server, api):
    mine, theirs = server.ergo.cwd / "undo-a.txt", server.ergo.cwd / "undo-b.txt"
    run = approved(api, *(call("write", path=f.name, content="new") for f in (mine, theirs)), "Ok")
    theirs.write_text("by hand")
    turn = api.post(at(run, "/undo"), {"scope": "turn", "preview": True})
    assert (turn["removed"], turn["conflicts"][0]["path"]) == ([], theirs.name)
    preview = api.post(at(run, "/undo"), {"preview": True})
    assert preview["removed"] == [mine.name] and mine.exists()
    done = api.post(at(run, "/undo"))
    assert (done["removed"], done["conflicts"][0]["reason"]) == ([mine.name], "edited")
    assert not mine.exists() and theirs.read_text() == "by hand"
    assert not api.post(at(run, "/undo"))["found"]

    apart = say(own := named(api), "Hello")
    for client in (own, api):
        assert refusal(client.request("POST", at(apart, "/undo"))) == (403, "no-undo")


def test_a_run_that_comes_during_a_summary_gets_its_turn(api, puppet, monkeypatch):
    run = say(api, "figs " * 2000)
    say(api, "dates " * 2000, sessionId=run["sessionId"])
    usual, later = puppet.answer, []

    def answer(seen):
        if not later:
            queued = api.start("Later.", sessionId=run["sessionId"])
            later.append(api.get(f"/v1/runs/{queued['id']}?wait=0.2"))
            return whole(400, {"error": {"message": "No summary."}})
        return usual(seen)

    monkeypatch.setattr(puppet, "answer", answer)
    assert refusal(api.request("POST", at(run, "/compact"))) == (502, "model-failed")
    assert later[0]["status"] == "queued" and api.wait(later[0])["text"] == "Later."
