"""A team's delegation graph, for a terminal or for Mermaid."""

import re

from ergo_runtime.resources.team import Team


def delegation_lines(team: Team) -> list[str]:
    """An agent's delegates are drawn where it first appears."""
    lines: list[str] = []
    drawn: set[int] = set()

    def draw(place: int, lead: str, indent: str) -> None:
        member = team.members[place]
        again = place in drawn and bool(member.delegates)
        lines.append(f"{lead}{member.profile.name} ({member.profile.role}){' …' if again else ''}")
        drawn.add(place)
        children = [] if again else list(member.delegates.values())
        for number, child in enumerate(children, 1):
            last = number == len(children)
            draw(
                child, indent + ("└── " if last else "├── "), indent + ("    " if last else "│   ")
            )

    draw(team.entry, "", "")
    return lines


def mermaid(team: Team) -> str:
    """A flowchart. Nodes have numbers for ids, since a name such as `end` is a keyword there."""
    callers_first = list(enumerate(team.members))[::-1]
    lines = ["flowchart TD"]
    lines += (
        f'  n{place}["{mermaid_label(member.profile.name)} ({member.profile.role})"]'
        for place, member in callers_first
    )
    lines += (
        f"  n{place} --> n{target}"
        for place, member in callers_first
        for target in member.delegates.values()
    )
    return "\n".join(lines)


def mermaid_label(name: str) -> str:
    """Mermaid reads a label as Markdown and HTML, but an entity code as the bare character."""
    return re.sub(r"[^A-Za-z0-9 -]", lambda found: f"#{ord(found[0])};", name)
