"""For Schemathesis. Few generated runs would get past the names of agents, models and sessions."""

import schemathesis

NAMING = ("agent", "graph", "model", "sessionId", "after", "attachments", "permissionMode", "deny")


@schemathesis.hook
def map_case(context, case):
    is_valid = case.meta is not None and case.meta.generation.mode.is_positive
    if not (is_valid and isinstance(case.body, dict) and len(repr(case.body)) % 4):
        return case
    if case.path == "/v1/runs":
        case.body = {"prompt": "Hi."} | {k: v for k, v in case.body.items() if k not in NAMING}
    elif case.path == "/v1/chat/completions":
        messages = [*case.body["messages"], {"role": "user", "content": "Hi."}]
        case.body = case.body | {"model": "lead", "messages": messages}
    return case
