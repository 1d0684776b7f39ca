import base64
import json

from ergo_service.storage.engines import database_url, reading_engine

from .access_kit import named, refusal
from .kit import slow

PNG = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
)


def test_content_tells_the_kind_and_nothing_is_served_to_be_run(api, puppet):
    own, other = named(api), named(api)
    files = [
        ("photo.html", PNG, "image/png"),
        ("logo.svg", b'<svg xmlns="http://www.w3.org/2000/svg" onload="alert(1)"/>', "text/plain"),
        ("page.png", b"<!doctype html><script>alert(2)</script>", "text/plain"),
    ]
    keys = []
    for name, data, kind in files:
        made = own.post(f"/v1/attachments?name=../a%0d%0a/{name}", data, code=201)
        assert (made["name"], made["mediaType"], made["size"]) == (name, kind, len(data))
        path = f"/v1/attachments/{made['id']}"
        assert own.get(path) == made
        reply = own.request("GET", f"{path}/content")
        assert (reply.raw, reply.headers.get_content_type()) == (data, kind)
        assert reply.headers["Content-Disposition"].startswith("attachment;")
        assert reply.headers["X-Content-Type-Options"] == "nosniff"
        assert "sandbox" in reply.headers["Content-Security-Policy"]
        for method, rest in [("GET", ""), ("GET", "/content"), ("DELETE", "")]:
            other(method, path + rest, code=404)
        keys.append(made["id"])
    first = own.get("/v1/attachments?limit=2")
    rest = own.get(f"/v1/attachments?cursor={first['next']}")
    assert [one["id"] for one in first["items"] + rest["items"]] == keys[::-1]
    for data in (b"", b"\x7fELF\0\0", PNG[:40]):
        own.post("/v1/attachments", data, code=400)

    other.post("/v1/runs", {"prompt": "Look.", "attachments": keys}, code=404)
    assert own.run("Seen.", attachments=keys)["text"] == "Seen."
    sent = next(b for seen in puppet.requests if "alert(2)" in (b := json.dumps(seen.body)))
    assert base64.b64encode(PNG).decode() in sent and "The file logo.svg" in sent


def test_a_run_has_a_total_and_a_waiting_run_keeps_its_files(api):
    key = api.post("/v1/attachments?name=big.pdf", b"%PDF-1.7" + bytes(1_300_000))["id"]
    reply = api.request("POST", "/v1/runs", {"prompt": "Look.", "attachments": [key] * 20})
    assert refusal(reply) == (413, "too-large")
    first = api.start(slow(30, "Late."))
    waiting = api.start("Seen.", sessionId=first["sessionId"], attachments=[key])
    assert refusal(api.request("DELETE", f"/v1/attachments/{key}")) == (409, "in-use")
    for run in (waiting, first):
        api.post(f"/v1/runs/{run['id']}/cancel?wait=50")
    api("DELETE", f"/v1/attachments/{key}", code=204)
    api.get(f"/v1/attachments/{key}", code=404)


def test_the_quota_is_each_callers_own_and_old_uploads_make_room(server, api):
    own = named(api)
    key = own.post("/v1/attachments", b"old")["id"]
    change(server, f"UPDATE attachments SET size = 999999999 WHERE id = '{key}'")
    assert refusal(own.request("POST", "/v1/attachments", b"new")) == (413, "quota")
    api.post("/v1/attachments", b"new")
    change(server, f"UPDATE attachments SET created = created - 8 * 86400 WHERE id = '{key}'")
    own.post("/v1/attachments", b"new")
    own.get(f"/v1/attachments/{key}", code=404)


def change(server, statement):
    url = getattr(server, "database", None) or next(server.ergo.home.rglob("ergo.db"))
    engine = reading_engine(database_url(url))
    with engine.connect() as db:
        db.exec_driver_sql(statement)
    engine.dispose()
