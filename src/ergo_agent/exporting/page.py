"""A transcript as one HTML page, which runs no script and loads nothing."""

import re
from collections.abc import Mapping, Sequence
from html import escape

from markdown_it import MarkdownIt

from ergo_runtime.messages import File, Image
from ergo_runtime.text import printable

from ..views.wording import one_line
from .transcript import Item, body, file_label

_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'; base-uri 'none'"
_PICTURES = ("image/png", "image/jpeg", "image/gif", "image/webp")
_STYLE = """
:root { color-scheme: light dark; --page: #fff; --ink: #1c2128; --dim: #5b6470; --line: #d5dae0;
  --well: #f4f6f8; --mark: #1f5fbf; --bad: #b3261e; --add: #dcf5e2; --cut: #fde3e1 }
@media (prefers-color-scheme: dark) { :root { --page: #14171c; --ink: #e2e6eb; --dim: #98a2ae;
  --line: #343b45; --well: #1e232a; --mark: #7db1ff; --bad: #ff8f87; --add: #173a22;
  --cut: #47201e } }
body { max-width: 54rem; margin: 2rem auto; padding: 0 1rem; background: var(--page);
  color: var(--ink); font: 16px/1.5 system-ui, sans-serif; overflow-wrap: anywhere }
body > h1 { font-size: 1.4rem; margin-bottom: .4rem }
dl { display: grid; grid-template-columns: max-content 1fr; gap: 0 1rem; margin: 0 0 2rem;
  color: var(--dim); font-size: .85rem }
dd { margin: 0 }
a { color: var(--mark) }
section, details { margin: .7rem 0 }
header, summary, .note { color: var(--dim); font-size: .85rem }
summary { cursor: pointer }
summary b, header b { color: var(--ink) }
.seq { float: right; margin-left: 1rem; color: var(--dim) }
.user { background: var(--well); border-left: 3px solid var(--mark); padding: .5rem .8rem }
.user > div { white-space: pre-wrap }
.call, .delegate { border-left: 2px solid var(--line); padding-left: .8rem }
.delegate { border-color: var(--mark) }
.error > header b, .failed > summary b { color: var(--bad) }
.thinking > div { color: var(--dim) }
div > :is(p, ul, ol) { margin: .4rem 0 }
div > :is(h1, h2, h3) { font-size: 1.1rem; margin: .8rem 0 .3rem }
pre, code { font: .82rem/1.45 ui-monospace, monospace; background: var(--well) }
pre { margin: .3rem 0; padding: .5rem .7rem; border-radius: 4px; white-space: pre-wrap;
  max-height: 32rem; overflow: auto; color: var(--ink) }
ins, del { display: block; text-decoration: none; background: var(--add) }
del { background: var(--cut) }
img { display: block; max-width: 100%; margin: .4rem 0 }
table { border-collapse: collapse }
th, td { border: 1px solid var(--line); padding: .2rem .6rem }
"""

_prose = MarkdownIt("js-default").disable("image")


def page(title: str, facts: Mapping[str, str], items: Sequence[Item]) -> str:
    listed = "".join(f"<dt>{name}</dt><dd>{_text(value)}</dd>" for name, value in facts.items())
    return (
        '<!doctype html>\n<html><head><meta charset="utf-8">\n'
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">\n'
        '<meta http-equiv="x-dns-prefetch-control" content="off">\n'
        '<meta name="referrer" content="no-referrer">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        f"<title>{_text(title)}</title><style>{_STYLE}</style></head>\n"
        f"<body><h1>{_text(title)}</h1><dl>{listed}</dl>\n"
        f"{''.join(map(_item, items))}</body></html>\n"
    )


def _item(item: Item) -> str:
    label = f'<span class="seq">{item.seq}</span><b>{_text(item.title)}</b>'
    rest = (_diff(item.diff) if item.diff else "") + "".join(map(_file, item.files))
    rest += "".join(map(_item, item.items))
    if item.kind == "note":
        return f'<section class="note">{label} {_text(item.text)}{rest}</section>\n'
    if not (text := body(item)):
        content = ""
    elif item.kind == "user":
        content = f'<div dir="auto">{_text(text)}</div>'
    elif item.kind in ("assistant", "thinking", "summary"):
        content = f'<div dir="auto">{_prose.render(printable(text, keep_direction=True))}</div>'
    else:
        content = f"<pre>\n{_text(text)}</pre>"
    if item.kind in ("user", "assistant", "result", "error"):
        return f'<section class="{item.kind}"><header>{label}</header>{content}{rest}</section>\n'
    failed = " failed" if any(inner.kind == "error" for inner in item.items) else ""
    opened = item.kind == "delegate" or any(map(_worth_a_look, item.items))
    gist = _text(one_line(text, 90)) if item.kind == "call" else ""
    return (
        f'<details class="{item.kind}{failed}"{" open" * opened}>'
        f"<summary>{label} {gist}</summary>{content}{rest}</details>\n"
    )


def _worth_a_look(item: Item) -> bool:
    return bool(item.diff or item.files or item.kind in ("delegate", "note"))


def _diff(diff: str) -> str:
    def line(text: str) -> str:
        tag = {"+": "ins", "-": "del"}.get(text[:1])
        return f"<{tag}>{text}</{tag}>" if tag and text[:4] not in ("+++ ", "--- ") else f"{text}\n"

    return "<pre>" + "".join(map(line, _text(diff).rstrip("\n").split("\n"))) + "</pre>"


def _file(file: Image | File) -> str:
    label = _text(file_label(file))
    if file.mime_type in _PICTURES and re.fullmatch("[A-Za-z0-9+/=]+", file.data):
        return f'<img alt="{label}" src="data:{file.mime_type};base64,{file.data}">'
    return f'<p class="note">{label}</p>'


def _text(text: str) -> str:
    return escape(printable(text))
