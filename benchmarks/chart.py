"""Draws docs/performance.svg from the runtime's table in docs/performance.md.

Usage: python -m benchmarks.chart
"""

import re
from html import escape
from pathlib import Path

DOCS = Path(__file__).parents[1] / "docs"
# By the table's heading: a panel's title, and its unit.
PANELS = {
    "CPU ms a turn, 50 turns": ("CPU a turn, 50 turns", "ms"),
    "500 turns": ("CPU a turn, 500 turns", "ms"),
    "CPU µs a chunk, burst": ("CPU a chunk, burst", "µs"),
    "paced": ("CPU a chunk, paced", "µs"),
    "200 runs at once, runs/s": ("200 runs at once", "runs/s, more is better"),
    "peak MB": ("Their peak memory", "MB"),
    "8 tools of 100 ms": ("8 tools of 100 ms", "ms"),
    "Cold start ms": ("Cold start", "ms"),
    "Installed MB": ("Installed", "MB"),
}
COLUMNS, NAMES_WIDTH, PANEL_WIDTH, LONGEST_BAR, ROW = 3, 165, 240, 175, 19
# No background and no media query, which follows the system and not GitHub's theme:
# these greys and this blue show on white and on black.
STYLE = (
    "text{font:12px -apple-system,'Segoe UI',Helvetica,Arial,sans-serif;fill:#777f89}"
    "rect{fill:#8b949e}rect.ours{fill:#2f81f7}text.ours{fill:#2f81f7}"
    "rect.floor{fill:none;stroke:#8b949e}.title,text.ours{font-weight:600}"
)


def runtime_table(page: str) -> dict[str, dict[str, str]]:
    """Each column's figures, by runtime."""
    lines = re.search(r"^## The runtime\n.*?^((?:\|[^\n]*\n)+)", page, re.M | re.S)[1].splitlines()
    head, _, *rows = ([cell.strip(" *") for cell in line.split("|")[1:-1]] for line in lines)
    return {title: {row[0]: row[at] for row in rows} for at, title in enumerate(head) if at}


def draw(page: str) -> str:
    table, shapes, bottom = runtime_table(page), [], 0
    for number, (heading, (title, unit)) in enumerate(PANELS.items()):
        figures = table[heading]
        line, column = divmod(number, COLUMNS)
        x, y = NAMES_WIDTH + column * PANEL_WIDTH, 18 + line * (len(figures) + 2) * ROW
        label = f'<tspan class="title">{title}</tspan> ({unit})'
        shapes.append(f'<text x="{x}" y="{y}">{label}</text>')
        values = {name: float(figure.replace(",", "")) for name, figure in figures.items()}
        for name, value in values.items():
            y += ROW
            kind = "ours" if name.startswith("Ergo") else "floor" if name == "Floor" else "peer"
            width = max(round(value / max(values.values()) * LONGEST_BAR), 2)
            text = f'<text class="{kind}" y="{y}"'
            if not column:
                shapes.append(f'{text} x="{x - 8}" text-anchor="end">{escape(name)}</text>')
            shapes.append(
                f'<rect class="{kind}" x="{x}" y="{y - 11}" width="{width}" height="13"/>'
                f'{text} x="{x + width + 5}">{figures[name]}</text>'
            )
        bottom = y + 10
    size = f"0 0 {NAMES_WIDTH + COLUMNS * PANEL_WIDTH} {bottom}"
    head = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="{size}" role="img">',
        "<title>Ergo beside other runtimes. Shorter is better, but for runs a second.</title>",
        f"<style>{STYLE}</style>",
    ]
    return "\n".join([*head, *shapes, "</svg>\n"])


if __name__ == "__main__":
    chart = draw((DOCS / "performance.md").read_text("utf-8"))
    (DOCS / "performance.svg").write_text(chart, "utf-8")
