from benchmarks.chart import DOCS, draw


def test_the_chart_has_the_figures_of_its_table():
    page, chart = ((DOCS / f"performance.{kind}").read_text("utf-8") for kind in ("md", "svg"))
    assert chart == draw(page), "Run `python -m benchmarks.chart`."
    assert "(performance.svg)" in page
