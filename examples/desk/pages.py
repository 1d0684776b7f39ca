"""The desk's HTML. What a customer or a model wrote is escaped."""

import json
from collections.abc import Sequence
from html import escape

from aiohttp import web

from ergo_runtime import Approval

ASK = '<form method="post" action="/requests"><input name="text"> <button>Send</button></form>'


def page(text: str, approvals: Sequence[Approval] = (), status: int = 200) -> web.Response:
    forms = "".join(map(_form, approvals)) or ASK
    body = f"<!doctype html><title>Desk</title><p>{escape(text)}</p>{forms}"
    headers = {"X-Frame-Options": "DENY"}
    return web.Response(text=body, content_type="text/html", status=status, headers=headers)


def _form(approval: Approval) -> str:
    return f"""
<form method="post" action="/requests/{approval.session_id}">
  <code>{escape(approval.tool)} {escape(json.dumps(approval.arguments))}</code>
  <button name="approve" value="{approval.id}">Approve</button>
  <button name="deny" value="{approval.id}">Deny</button>
</form>"""
