import json

from .. import real_model

CASE = """\
prompt: What is the weather in Paris? Use the get_weather tool.
budget: {turns: 4}
expect:
  calls: [{tool: get_weather, arguments: {city: Paris}}]
  text: {contains: Paris}
"""


def test_a_real_model_is_recorded_rated_and_replayed(ergo):
    ergo("new", "app", "--tools", "get_weather")
    app = ergo.cwd / "app"
    (app / "tests/real.ergo.yaml").write_text(CASE)
    with real_model.serving(*real_model.build()) as url:
        flags = ["-k", "real", "-m", "openai-chat/smol", "--base-url", url]
        ergo("test", "--record", *flags, cwd=app)
        report = json.loads(ergo("test", "--live", "--repeat", 2, "--json", *flags, cwd=app).stdout)
    assert report["models"][0]["passes"] == 2 and report["models"][0]["tokens"] > 0
    app = app.rename(ergo.cwd / "moved")
    ergo("test", cwd=app)
    tools = app / "src/app/tools.py"
    tools.write_text(tools.read_text().replace("18 C", "19 C"))
    assert "+It is 19 C" in ergo("test", "-k", "real", cwd=app, code=1).stdout
