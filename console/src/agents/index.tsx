// The installed agents, by where they are from.

import "./agents.css";
import { Bot } from "lucide";
import { useState } from "preact/hooks";
import type { Page } from "../api/client";
import { useGet } from "../api/hooks";
import { agents } from "../shell/state";
import { Badge, Button, Empty, ErrorNote, View } from "../ui";
import { AgentPage } from "./detail";
import { type Agent, addressOf, counted, type Package, SOURCES } from "./types";

const AT_FIRST = 24;

function Group({ title, note, members }: { title: string; note?: string; members: Agent[] }) {
  const [most, setMost] = useState(AT_FIRST);
  return (
    <section class="stack tight" aria-label={title}>
      <div class="agents-heading">
        <h2>{title}</h2>
        {note && <p class="muted small">{note}</p>}
      </div>
      <ul class="plain agent-grid">
        {members.slice(0, most).map((agent) => (
          <li key={addressOf(agent)}>
            <a class="card" href={addressOf(agent)}>
              <span class="row">
                <b class="grow clip">{agent.name}</b>
                <Badge tone={agent.kind === "external" ? "warn" : "neutral"}>
                  {agent.role ?? agent.kind}
                </Badge>
              </span>
              <span class="muted small agent-gist">{agent.description}</span>
            </a>
          </li>
        ))}
      </ul>
      {members.length > most && (
        <Button onClick={() => setMost(most * 4)}>
          Show more of {counted(members.length, "agent")}
        </Button>
      )}
    </section>
  );
}

function aboutPackage({ version, commit, source, ...counts }: Package): string {
  const held = (["agents", "skills", "templates"] as const).filter((kind) => counts[kind]);
  const facts = [
    version ?? commit?.slice(0, 12),
    ...held.map((kind) => counted(counts[kind], kind.slice(0, -1))),
    source,
  ];
  return facts.filter(Boolean).join(" · ");
}

function Listing() {
  const [query, setQuery] = useState("");
  const { data: packages, error, reload } = useGet<Page<Package>>("/v1/packages");
  const words = query.trim().toLowerCase();
  const found = (agents.value as Agent[]).filter(({ name, description, package: from }) =>
    `${name}\n${description}\n${from ?? ""}`.toLowerCase().includes(words),
  );
  const groups = (Object.keys(SOURCES) as Agent["source"][]).flatMap((source) =>
    source === "package"
      ? (packages?.items ?? []).map((one) => ({
          title: `Package ${one.name}`,
          note: aboutPackage(one),
          members: found.filter((agent) => agent.package === one.name),
        }))
      : [
          {
            title: SOURCES[source],
            note: "",
            members: found.filter((agent) => agent.source === source),
          },
        ],
  );
  return (
    <View title="Agents">
      <input
        type="search"
        aria-label="Find an agent"
        placeholder={`Find among ${counted(agents.value.length, "agent")}`}
        value={query}
        onInput={(event) => setQuery(event.currentTarget.value)}
      />
      <ErrorNote error={error} retry={reload} />
      {groups
        .filter(({ members, note }) => members.length || (note && !words))
        .map((group) => (
          <Group key={group.title} {...group} />
        ))}
      {!found.length && <Empty icon={Bot} title="No agent fits" />}
    </View>
  );
}

export default function Agents({ name }: { name: string }) {
  const isGraph = name.startsWith("graphs/");
  return name ? (
    <AgentPage key={name} name={name.replace(/^graphs\//, "")} isGraph={isGraph} />
  ) : (
    <Listing />
  );
}
