"""A server's prompts, as the commands `/mcp:SERVER:PROMPT`."""

import re
from typing import TYPE_CHECKING

from ergo_runtime.errors import InputError, did_you_mean
from ergo_runtime.messages import Image, Text

if TYPE_CHECKING:
    from ergo_runtime.integrations.mcp.listings import PromptInfo
    from ergo_runtime.runtime import Runtime

    from ..host import Host

PREFIX = "/mcp:"
_COMMAND = re.compile(r"\s*/mcp:([^\s:]*):?(\S*)\s*(.*)", re.DOTALL | re.IGNORECASE)
_WORD = re.compile(r"""(?:([^\s="']+)=)?(?:"([^"]*)"|'([^']*)'|(\S*))(?:\s+|$)""")


def is_prompt_command(text: str) -> bool:
    return bool(_COMMAND.match(text))


def command_of(prompt: "PromptInfo") -> str:
    return f"{PREFIX}{prompt.server}:{'-'.join(prompt.name.split())}"


def usage_of(prompt: "PromptInfo") -> str:
    return " ".join(each.name if each.required else f"[{each.name}]" for each in prompt.arguments)


async def find_prompt(host: "Host", runtime: "Runtime", text: str) -> tuple["PromptInfo", str]:
    """With the rest of the line. It starts the server."""
    found = _COMMAND.match(text)
    server, name, rest = found.groups() if found else ("", "", "")
    known = {each.lower(): each for each in runtime.mcp.configs}
    server = known.get(server.lower()) or host.mcp.usable(server)[0]
    prompts = {command_of(prompt): prompt for prompt in await runtime.mcp.prompts(server)}
    typed = f"{PREFIX}{server}:{name}"
    for command in sorted(prompts, key=lambda command: command != typed):
        if command.lower() == typed.lower():
            return prompts[command], rest.strip()
    names = [command.split(":", 2)[2] for command in prompts]
    fix = f"{did_you_mean(name, names)}Its prompts are: {', '.join(names[:50]) or 'none'}."
    raise InputError(f"The MCP server '{server}' has no prompt '{name}'.", fix)


async def expand_prompt(host: "Host", runtime: "Runtime", text: str) -> tuple[str, list[Image]]:
    """The text is the server's, so start the run with `literal=True`."""
    prompt, rest = await find_prompt(host, runtime, text)
    values, left = arguments_in(prompt, rest)
    if lacking := [a.name for a in prompt.arguments if a.required and a.name not in values]:
        fix = f"Write {command_of(prompt)} {usage_of(prompt)}, in order or as NAME=VALUE."
        raise InputError(f"The prompt needs {', '.join(lacking)}.", fix)
    parts = await runtime.mcp.prompt(prompt.server, prompt.name, values)
    texts = [part.text for part in parts if isinstance(part, Text)]
    images = [part for part in parts if isinstance(part, Image)]
    return "\n\n".join(filter(None, [*texts, left])), images


def arguments_in(prompt: "PromptInfo", text: str) -> tuple[dict[str, str], str]:
    """By name or in order. The last takes the words that remain, or else they are given back."""
    names = {each.name.lower(): each.name for each in prompt.arguments}
    values: dict[str, str] = {}
    loose: list[tuple[str, str]] = []
    for word in filter(lambda word: word[0], _WORD.finditer(text.strip())):
        value = word[2] or word[3] or word[4] or ""
        if word[1] and word[1].lower() in names:
            values[names[word[1].lower()]] = value
        else:
            loose.append((word[0].rstrip() if word[1] else value, word[0]))
    free = [name for name in names.values() if name not in values]
    values |= {name: value for name, (value, _) in zip(free, loose, strict=False)}
    if len(loose) <= len(free):
        return values, ""
    tail = "".join(typed for _, typed in loose[max(len(free) - 1, 0) :]).rstrip()
    return (values | {free[-1]: tail}, "") if free else (values, tail)
