"""Rules that the vendors' servers enforce, and that their SDKs' types don't show."""

import pytest

from ergo_runtime.messages import AssistantMessage, Image, Text, ToolCall, ToolResult

from .wire_kit import GO, body_of, wire_model


def called(arguments, *content, failed=False):
    call = ToolCall("note", arguments)
    return GO, AssistantMessage([call]), ToolResult(call.id, "note", list(content), failed)


@pytest.mark.parametrize("module", ["anthropic", "bedrock"])
def test_h10_claude_takes_no_image_in_a_result_that_is_marked_as_an_error(module):
    model = wire_model(module, id="claude-opus-5-5")

    def sent(*content):
        return str(body_of(model, *called({}, *content, failed=True))["messages"][-1])

    marks = ("'is_error': True", "'status': 'error'")
    assert any(mark in sent(Text("No.")) for mark in marks)
    shown = sent(Text("No."), Image("QUJD", "image/png"))
    assert "QUJD" in shown and "failed" in shown and not any(mark in shown for mark in marks)


def test_claude_gets_an_output_schema_with_its_objects_closed():
    row = {"type": "object", "properties": {"properties": {"type": "string"}}}
    rows = {"type": "array", "items": {"anyOf": [row, {"type": "null"}]}}
    schema = {"type": "object", "properties": {"rows": rows}}
    body = body_of(wire_model("anthropic", at_vendor=True), output_schema=schema)
    sent = body["output_config"]["format"]["schema"]
    assert sent["additionalProperties"] is False and "additionalProperties" not in str(schema)
    assert sent["properties"]["rows"]["items"]["anyOf"][0] == {**row, "additionalProperties": False}


def test_bedrock_gets_no_empty_key_in_a_calls_arguments():
    history = called({"": 1, "edits": [{"old": "", "": ""}]}, Text("Done."))
    [use] = body_of(wire_model("bedrock"), *history)["messages"][1]["content"]
    assert use["toolUse"]["input"] == {"edits": [{"old": ""}]}


@pytest.mark.parametrize(
    ("module", "config"),
    [
        ("bedrock", {"inferenceConfig": {"maxTokens": 900}}),
        ("gemini", {"generationConfig": {"maxOutputTokens": 900}}),
    ],
)
def test_a_stated_output_cap_is_sent(module, config):
    assert config.items() <= body_of(wire_model(module, max_tokens=900)).items()
