import { Lock, RefreshCw } from "lucide";
import { api } from "../api/client";
import { useAction } from "../api/hooks";
import { may } from "../shell/state";
import { Button, Empty, ErrorNote, View } from "../ui";
import { ExternalAgents } from "./external-agents";
import { Loaded } from "./loaded";
import { McpServers } from "./mcp-servers";
import { Providers } from "./providers";
import { apply, type Overview } from "./store";
import { Tokens } from "./tokens";

function Fixed({ shown }: { shown: Overview }) {
  return (
    <section class="stack">
      <div>
        <h2>Set outside the console</h2>
        <p class="muted small">
          Flags, variables and the project's files outrank your own settings, and are read-only
          here.
        </p>
      </div>
      {shown.fixed.length === 0 && <p class="card muted none">Nothing is.</p>}
      <ul class="plain stack tight">
        {shown.fixed.map(({ name, value, source }) => (
          <li key={`${name} ${source}`} class="card anywhere">
            <h3>{name}</h3>
            <code>{value}</code>
            <p class="muted small">From {source}</p>
          </li>
        ))}
      </ul>
    </section>
  );
}

const SECTIONS = [
  { path: "models", label: "Models", Body: Providers },
  { path: "mcp", label: "MCP servers", Body: McpServers },
  { path: "agents", label: "External agents", Body: ExternalAgents },
  { path: "tokens", label: "API tokens", Body: Tokens },
  { path: "server", label: "Server", Body: Fixed },
] as const;

export default function Settings({ section }: { section: string }) {
  const { busy, error, run } = useAction();
  if (!may("admin")) {
    return (
      <View title="Settings">
        <Empty icon={Lock} title="Settings are for admins">
          Sign in with a token that has the scope admin.
        </Empty>
      </View>
    );
  }
  const current = SECTIONS.find(({ path }) => path === section) ?? SECTIONS[0];
  const reload = (
    <Button
      kind="quiet"
      icon={RefreshCw}
      busy={busy}
      title="Put changes that were made by hand, or by the command line, in force"
      onClick={() => run(() => apply(api.post("/v1/settings/reload")))}
    >
      Reload files
    </Button>
  );
  return (
    <View title="Settings" actions={reload}>
      <nav class="settings-tabs" aria-label="Settings">
        {SECTIONS.map(({ path, label }) => (
          <a key={path} href={`/settings/${path}`} aria-current={path === current.path && "page"}>
            {label}
          </a>
        ))}
      </nav>
      <ErrorNote error={error} />
      <Loaded>
        {(shown) => (
          <>
            <current.Body shown={shown} />
            {!shown.local && (
              <p class="note">
                Settings that start a program or read the server's variables can be changed only on
                its own machine, while it is bound to loopback.
              </p>
            )}
          </>
        )}
      </Loaded>
    </View>
  );
}
