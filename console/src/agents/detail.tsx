import { ArrowLeft, MessageSquare, TriangleAlert } from "lucide";
import { useGet } from "../api/hooks";
import { Chain, TierBadge } from "../approvals/request";
import { may } from "../shell/state";
import { Badge, ErrorNote, Exact, Icon, Spinner, type Tone, View } from "../ui";
import { type Box, Diagram } from "./diagram";
import { addressOf, counted, type Detail, type Power, SOURCES } from "./types";

const DRAWN = 30;
const OUTCOMES: Record<NonNullable<Power["outcome"]>, [string, Tone]> = {
  run: ["Runs unasked", "accent"],
  sandbox: ["Runs in the sandbox", "accent"],
  ask: ["Asks first", "warn"],
  propose: ["Is only proposed", "warn"],
  deny: ["Is denied", "neutral"],
};

function Team({ agent }: { agent: Detail }) {
  const drawn = agent.team.slice(0, DRAWN);
  const boxes = drawn.map(
    ({ name, role, external, tools }, at): Box => ({
      title: name,
      note: external ? "external" : `${role} · ${counted(tools.length, "tool")}`,
      href: at ? addressOf({ name, kind: "agent" }) : undefined,
      tone: external ? "warn" : at ? undefined : "first",
    }),
  );
  const arrows = drawn.flatMap(({ delegates }, from) => delegates.map((to) => ({ from, to })));
  const size = agent.teamSize - 1;
  return (
    <section class="stack tight">
      <h2>Whom it delegates to</h2>
      <p class="muted small">
        It can reach {counted(size, "agent")}.
        {size >= DRAWN && ` The nearest ${DRAWN - 1} are drawn.`}
      </p>
      <Diagram label="Delegation graph" boxes={boxes} arrows={arrows} />
    </section>
  );
}

function Steps({ agent: { nodes, edges } }: { agent: Detail }) {
  const steps = nodes.map(({ name, agent, maxVisits }) => ({
    title: name,
    note: maxVisits ? `${agent} · up to ${maxVisits}×` : agent,
    href: addressOf({ name: agent, kind: "agent" }),
  }));
  const boxes: Box[] = [{ title: "Start", tone: "end" }, ...steps, { title: "End", tone: "end" }];
  const placeOf = (name: string | null) => nodes.findIndex((node) => node.name === name) + 1;
  const arrows = edges.map(({ source, target, kind }) => ({
    from: placeOf(source),
    to: placeOf(target) || boxes.length - 1,
    dashed: kind.startsWith("on_"),
  }));
  return (
    <section class="stack tight">
      <h2>Its steps</h2>
      <Diagram label="The graph's nodes" boxes={boxes} arrows={arrows} downward />
      <ul class="plain muted small">
        {edges
          .filter(({ label }) => label)
          .map(({ source, target, label }) => (
            <li>
              {source} → {target ?? "end"}: <code>{label}</code>
            </li>
          ))}
      </ul>
    </section>
  );
}

function PowerRow({ tool, only, denied, tier, outcome, through }: Power) {
  const [words, tone] = outcome
    ? OUTCOMES[outcome]
    : (["As its server declares", "neutral"] as const);
  return (
    <li class="power">
      <div class="grow">
        <code>{only ? `${tool}(${only})` : tool}</code>
        {denied.length > 0 && <span class="muted small"> except {denied.join(", ")}</span>}
        {through.length > 0 && (
          <span class="muted small">
            {" "}
            through <Chain agents={through} />
          </span>
        )}
      </div>
      {tier && <TierBadge tier={tier} />}
      <span class={`power-outcome ${tone}`}>{words}</span>
    </li>
  );
}

function Powers({ agent }: { agent: Detail }) {
  const { powers, outsideTheGate: outside } = agent;
  return (
    <section class="stack tight">
      <h2>What it can really do</h2>
      {outside.length > 0 && (
        <p class="note warn">
          <Icon of={TriangleAlert} />
          <span>
            {outside.join(", ")} {outside.length > 1 ? "are other programs" : "is another program"},
            outside Ergo's gate and sandbox, and can read, change and send whatever the server can.
          </span>
        </p>
      )}
      {powers.length > 0 && (
        <>
          <p class="muted small">
            For an ordinary call in this server's mode, <code>{agent.permissionMode}</code>. A rule
            for a path or a command may make an exception.
            {agent.isolated && " Nothing reaches outside your workspace."}
          </p>
          <ul class="plain powers">
            {powers.map((power) => (
              <PowerRow {...power} />
            ))}
          </ul>
        </>
      )}
      {powers.length + outside.length === 0 && (
        <p class="muted">It has no tools, so it only answers.</p>
      )}
    </section>
  );
}

export function AgentPage({ name, isGraph }: { name: string; isGraph: boolean }) {
  const path = `/v1/agents/${encodeURIComponent(name)}${isGraph ? "?kind=graph" : ""}`;
  const { data: agent, error, reload } = useGet<Detail>(path);
  const chat = agent && may("run") && (
    <a
      class="button primary"
      href={`/?${agent.kind === "graph" ? "graph" : "agent"}=${encodeURIComponent(agent.name)}`}
    >
      <Icon of={MessageSquare} /> Chat with it
    </a>
  );
  return (
    <View title={agent?.name ?? name} actions={chat}>
      <a class="row small agents-back" href="/agents">
        <Icon of={ArrowLeft} /> All agents
      </a>
      <ErrorNote error={error} retry={reload} />
      {!agent && !error && <Spinner />}
      {agent && (
        <div class="stack agent-page">
          <div class="stack tight">
            <p>{agent.description}</p>
            <p class="row wrap">
              <Badge tone="accent">{agent.role ? `${agent.role} agent` : agent.kind}</Badge>
              <Badge>{agent.package ? `Package ${agent.package}` : SOURCES[agent.source]}</Badge>
              {agent.model && <Badge>{agent.model}</Badge>}
            </p>
            {agent.path && <code class="muted">{agent.path}</code>}
            {agent.command && <Exact text={agent.command} />}
          </div>
          {agent.kind === "graph" ? (
            <Steps agent={agent} />
          ) : (
            agent.teamSize > 1 && <Team agent={agent} />
          )}
          <Powers agent={agent} />
        </div>
      )}
    </View>
  );
}
