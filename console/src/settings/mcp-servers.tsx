import { ExternalLink } from "lucide";
import { useEffect, useRef, useState } from "preact/hooks";
import { api } from "../api/client";
import { Badge, Button, Icon } from "../ui";
import { Card, Editor, Entries } from "./entries";
import {
  Check,
  Choice,
  Pairs,
  pairsOf,
  SecretField,
  secret,
  sent,
  sentPairs,
  Text,
  useForm,
} from "./fields";
import { commandLine, ProgramFields, programDraft, programValues } from "./program";
import { addressOf, load, type McpServer, type Overview, type Trial } from "./store";
import { Outcome, useTrial } from "./trial";

const WEB = { http: "HTTP", sse: "HTTP with SSE (older servers)" };
const AUTHS = { none: "None", bearer: "Bearer token", oauth: "OAuth 2" };

function ServerCard(props: { server: McpServer; local: boolean; onEdit: () => void }) {
  const { server, local, onEdit } = props;
  const [trial, signing] = [useTrial(), useTrial()];
  const [page, setPage] = useState("");
  const waiting = useRef(new AbortController());
  useEffect(() => () => waiting.current.abort(), []);
  const address = addressOf("mcp-servers", server.name);
  const signIn = async () => {
    setPage((await api.post<{ url: string }>(`${address}/sign-in`)).url);
    try {
      for (;;) {
        const { signal } = waiting.current;
        const found = await api.get<Trial>(`${address}/sign-in?wait=5`, { signal });
        if (!found.needsSignIn) return found;
      }
    } finally {
      setPage("");
    }
  };
  const sign = () => {
    trial.clear();
    signing.start(async () => {
      const found = await (server.signedIn ? api.delete<Trial>(`${address}/sign-in`) : signIn());
      await load();
      return found;
    });
  };
  const test = () => {
    signing.clear();
    trial.start(() => api.post<Trial>(`${address}/test`, {}));
  };
  const asked = trial.outcome?.needsSignIn || signing.busy || signing.outcome;
  return (
    <Card
      kind="mcp-servers"
      item={server}
      summary={server.url || commandLine(server)}
      badges={
        <>
          <Badge>{server.url ? "HTTP" : "Program"}</Badge>
          {server.auth === "bearer" && <Badge>Token saved</Badge>}
          {server.signedIn && <Badge tone="ok">Signed in</Badge>}
          {!server.enabled && <Badge tone="warn">Off</Badge>}
        </>
      }
      actions={
        server.enabled &&
        !server.fault && (
          <>
            {(server.auth === "oauth" || server.signedIn || asked) && (
              <Button small busy={signing.busy} onClick={sign}>
                {server.signedIn ? "Sign out" : "Sign in"}
              </Button>
            )}
            <Button small busy={trial.busy} onClick={test}>
              Test
            </Button>
          </>
        )
      }
      onEdit={onEdit}
    >
      {page && (
        <div class="row wrap section-head" role="status">
          <p class="grow small">
            Agree on the server's page within five minutes.
            {!local &&
              " It then sends your browser to 127.0.0.1, so set a redirect port and forward it to Ergo's machine."}
          </p>
          <a class="button primary" href={page} target="_blank" rel="noopener noreferrer">
            <Icon of={ExternalLink} />
            Open the sign-in page
          </a>
        </div>
      )}
      <Outcome of={signing} />
      <Outcome of={trial} listed />
    </Card>
  );
}

function ServerEditor(props: { shown: Overview; server?: McpServer; onClose: () => void }) {
  const { shown, server, onClose } = props;
  const { form, bind } = useForm({
    name: server?.name ?? "",
    transport: server?.transport ?? (shown.local ? "stdio" : "http"),
    enabled: server?.enabled ?? true,
    ...programValues(server),
    url: server?.url ?? "",
    headers: pairsOf(server?.headers),
    auth: server?.auth ?? "none",
    bearerToken: secret(server?.auth === "bearer"),
    scopes: server?.scopes.join(" ") ?? "",
    redirectPort: String(server?.redirectPort || ""),
    clientId: server?.clientId ?? "",
    clientSecret: secret(server?.hasClientSecret),
  });
  const { transport, enabled, url, auth, clientId } = form;
  const isProgram = transport === "stdio";
  const service = {
    url,
    auth,
    clientId,
    headers: sentPairs(form.headers),
    bearerToken: sent(form.bearerToken),
    scopes: form.scopes.split(/[\s,]+/).filter(Boolean),
    redirectPort: Number(form.redirectPort),
    clientSecret: sent(form.clientSecret),
  };
  return (
    <Editor
      title={server ? `Edit ${server.name}` : "Add an MCP server"}
      kind="mcp-servers"
      name={form.name}
      opened={server}
      current={shown.mcpServers.items.find((one) => one.revision && one.name === form.name)}
      draft={{ transport, enabled, ...(isProgram ? programDraft(form, server) : service) }}
      onClose={onClose}
    >
      {!server && <Text label="Name" required autofocus {...bind("name")} />}
      <Choice
        label="Type"
        options={shown.local ? { stdio: "A program (stdio)", ...WEB } : WEB}
        {...bind("transport")}
      />
      {isProgram ? (
        <ProgramFields bind={bind} />
      ) : (
        <>
          <Text label="URL" required placeholder="https://example.com/mcp" {...bind("url")} />
          <Choice label="Authentication" options={AUTHS} {...bind("auth")} />
          {auth === "bearer" && <SecretField label="Token" {...bind("bearerToken")} />}
          {auth === "oauth" && (
            <>
              <p class="muted small">These are optional. Save the server, then sign in.</p>
              <div class="halves">
                <Text label="Scopes" placeholder="As the server suggests" {...bind("scopes")} />
                <Text
                  label="Redirect port"
                  placeholder="Any free port"
                  pattern="[0-9]{1,5}"
                  {...bind("redirectPort")}
                />
              </div>
              <Text label="Client ID" placeholder="If you registered one" {...bind("clientId")} />
              {(clientId || server?.hasClientSecret) && (
                <SecretField label="Client secret" removable {...bind("clientSecret")} />
              )}
            </>
          )}
          <Pairs label="Headers" noun="header" {...bind("headers")} />
        </>
      )}
      {server && <Check label="Switched on" {...bind("enabled")} />}
    </Editor>
  );
}

export function McpServers({ shown }: { shown: Overview }) {
  const [editing, setEditing] = useState<{ server?: McpServer } | null>(null);
  return (
    <>
      <Entries
        title="MCP servers"
        about="They give agents more tools, whose calls need approval like any others."
        listing={shown.mcpServers}
        adding="Add a server"
        onAdd={() => setEditing({})}
      >
        {shown.mcpServers.items.map((server) => (
          <ServerCard
            key={`${server.source} ${server.name} ${server.revision}`}
            server={server}
            local={shown.local}
            onEdit={() => setEditing({ server })}
          />
        ))}
      </Entries>
      {editing && <ServerEditor shown={shown} {...editing} onClose={() => setEditing(null)} />}
    </>
  );
}
