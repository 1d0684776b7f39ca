"""What a run can be started with."""

from typing import TYPE_CHECKING, Annotated

from fastapi import APIRouter, Path, Query
from msgspec.structs import asdict
from sqlalchemy import Connection, select

from ergo_agent.conversation import prompts_in
from ergo_runtime.concurrency import in_thread
from ergo_runtime.events import Commands
from ergo_runtime.permissions.policy import Mode, Policy
from ergo_runtime.sessions import entries
from ergo_runtime.sessions.jsonl import parse_entry

from ..powers import Power, Reach, Teammate, starts_external
from ..records import Shown
from ..roster import AgentInfo, AgentKind, Offer, Roster, order_of, roster_of
from ..storage import logs
from ..storage.database import Database
from ..storage.tables import runs, sessions
from ..streams.polling import Span
from .context import Call, Reading
from .replies import Json, Page, returns

if TYPE_CHECKING:
    from ergo_runtime.patterns.graph import Graph

router = APIRouter(prefix="/v1/agents", tags=["agents"])

AgentName = Annotated[str, Path(max_length=128)]
_RECENT_RUNS, _LOGS_READ = 1000, 3


class GraphNode(Shown):
    name: str
    agent: str
    max_visits: int | None


class GraphEdge(Shown):
    source: str | None
    """None is the graph's start."""
    target: str | None
    """None is its end."""
    kind: str
    """`next`, `also`, `on_error` or `on_limit`."""
    label: str


class AgentDetail(AgentInfo, kw_only=True):
    model: str | None
    """Its own, if it doesn't take the run's."""
    permission_mode: Mode
    """The server's, under which `powers` holds."""
    isolated: bool
    """Nothing that this caller's runs do reaches outside their workspace."""
    powers: list[Power]
    """Its tools and its delegates', the weightiest first."""
    outside_the_gate: list[str]
    """The external agents that it is or reaches. Their own processes can do anything."""
    team: list[Teammate]
    """Itself, then the nearest of those that it reaches."""
    team_size: int
    nodes: list[GraphNode]
    edges: list[GraphEdge]
    path: str | None
    """Like `command`, only for an admin."""
    command: str | None


class CommandInfo(Shown):
    name: str
    """With its slash, as a prompt starts."""
    description: str


def _policy_for(call: Call) -> Policy:
    return call.service.hosting.policy_within(
        None, (), call.service.workspaces.isolates(call.caller.name)
    )


async def offers_for(call: Call) -> list[Offer]:
    """What this caller could start, by name."""
    roster = await roster_of(call.service.hosting)
    return roster.offers(external=starts_external(_policy_for(call)))


async def _find(call: Call, name: str, kind: AgentKind | None) -> tuple[Roster, Offer]:
    roster = await roster_of(call.service.hosting)
    return roster, roster.find(name, kind, external=starts_external(_policy_for(call)))


@router.get("", **returns(Page[AgentInfo]))
async def list_agents(
    call: Reading,
    q: Annotated[str, Query(max_length=200, description="In a name or a description.")] = "",
    kind: AgentKind | None = None,
    package: Annotated[str | None, Query(max_length=256)] = None,
    cursor: Annotated[str, Query(max_length=256, description="From the page before.")] = "",
    limit: Annotated[int, Query(ge=1, le=5000)] = 500,
) -> Json:
    """Those that this caller could start, by name."""
    words = q.strip().casefold()
    found = [
        info
        for info, *_ in await offers_for(call)
        if kind in (None, info.kind) and package in (None, info.package) and order_of(info) > cursor
        if words in f"{info.name}\n{info.description}".casefold()
    ]
    return Json(Page(found[:limit], order_of(found[limit - 1]) if found[limit:] else None))


@router.get("/{name}", **returns(AgentDetail))
async def get_agent(call: Reading, name: AgentName, kind: AgentKind | None = None) -> Json:
    """With whom it reaches, and what they can do here. `kind` tells a graph from a namesake."""
    hosting, policy, is_admin = call.service.hosting, _policy_for(call), call.caller.is_admin
    roster, (info, member, graph) = await _find(call, name, kind)
    folder, profile = call.service.workspaces.folder(call.caller.name, ""), member.profile

    def describe() -> AgentDetail:
        reach = Reach(hosting, roster.members, member, policy, folder, leads=bool(graph))
        nodes, edges = _drawing(graph) if graph else ([], [])
        return AgentDetail(
            **asdict(info),
            model="/".join(filter(None, (profile.provider, profile.model))) or None,
            permission_mode=policy.mode,
            isolated=policy.inside_only,
            powers=reach.powers(),
            outside_the_gate=reach.outside_the_gate(),
            team=reach.team(),
            team_size=len(reach),
            nodes=nodes,
            edges=edges,
            path=((graph.path if graph else profile.path) or None) if is_admin else None,
            command=(profile.external or None) if is_admin else None,
        )

    return Json(await in_thread(describe))


@router.get("/{name}/commands", **returns(Page[CommandInfo]))
async def list_commands(call: Reading, name: AgentName, kind: AgentKind | None = None) -> Json:
    """Templates, skills and extensions' commands; or what an external agent last reported."""
    runtime, (roster, (info, *_)) = call.service.hosting.runtime, await _find(call, name, kind)
    if info.kind == "external":
        found = await _reported(call.service.database, call.caller.name, info.name)
    else:
        found = await in_thread(lambda: prompts_in(roster.roots, runtime))
    return Json(Page([CommandInfo(*command) for command in sorted(found.items())], None))


def _drawing(graph: "Graph") -> tuple[list[GraphNode], list[GraphEdge]]:
    from ergo_agent.views.routes import ways_from

    plan = graph.plan
    edges = [GraphEdge(None, name, "next", "") for name in plan.start]
    for step in plan.steps:
        for way in ways_from(step):
            edges += (GraphEdge(step.name, to, way.kind, way.label) for to in way.to or (None,))
    return [GraphNode(step.name, step.agent, step.max_visits) for step in plan.steps], edges


async def _reported(database: Database, owner: str, agent: str) -> dict[str, str]:
    """The latest runs first, of which one is usually enough."""
    for session_id, after, until in await database.read(lambda db: _spans(db, owner, agent)):
        found = None
        async for page in logs.pages(database, session_id, after, until):
            for body in page:
                match b'"commands"' in body and parse_entry(body):
                    case entries.Reported(thread=0, report=Commands() as report):
                        found = report.commands
        if found is not None:
            return {f"/{name}": text for name, text in found.items()}
    return {}


def _spans(db: Connection, owner: str, agent: str) -> list[Span]:
    """The entries of each run of the agent, in its latest few sessions."""
    recent = (
        select(*runs.c["session_id", "agent", "first_seq"], sessions.c.seq)
        .join(sessions, sessions.c.id == runs.c.session_id)
        .where(runs.c.owner == owner, runs.c.first_seq > 0)
    )
    spans, ends = list[Span](), dict[str, int]()
    for run in db.execute(recent.order_by(runs.c.number.desc()).limit(_RECENT_RUNS)):
        if run.agent == agent:
            spans.append((run.session_id, run.first_seq, ends.get(run.session_id, run.seq)))
        ends[run.session_id] = run.first_seq
    latest = list(dict.fromkeys(session_id for session_id, *_ in spans))[:_LOGS_READ]
    return [span for span in spans if span[0] in latest]
