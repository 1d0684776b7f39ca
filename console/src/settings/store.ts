// The settings as the server last showed them. Each change answers with all of them.

import { signal } from "@preact/signals";
import { ApiError, api } from "../api/client";
import { refreshChoices } from "../shell/state";

export interface Item {
  name: string;
  source: string;
  revision: string | null;
  locked: string | null;
  fault: string | null;
}

export interface Provider extends Item {
  builtIn: boolean;
  selfHosted: boolean;
  baseUrl: string;
  usualBaseUrl: string;
  api: string;
  key: "text" | "variable" | "command" | null;
  keyVariable: string | null;
  headers: string[];
  models: string[];
  suggestedModel: string;
}

export interface Program extends Item {
  command: string;
  args: string[];
  env: string[];
}

export interface McpServer extends Program {
  transport: string;
  enabled: boolean;
  url: string;
  headers: string[];
  auth: string;
  scopes: string[];
  redirectPort: number;
  clientId: string;
  hasClientSecret: boolean;
  signedIn: boolean;
}

export interface ExternalAgent extends Program {
  workspaceRoot: string;
  description: string;
  authMethod: string;
}

export interface Listing<T> {
  file: string;
  fault: string | null;
  items: T[];
}

export interface Overview {
  local: boolean;
  ownWorkers: boolean;
  loadError: string | null;
  protocols: string[];
  defaultModel: { inUse: string | null; saved: string; revision: string; locked: string | null };
  providers: Listing<Provider>;
  mcpServers: Listing<McpServer>;
  agents: Listing<ExternalAgent>;
  fixed: { name: string; value: string; source: string }[];
}

export interface Trial {
  ok: boolean;
  message: string;
  items: { id: string; description: string }[];
  needsSignIn: boolean;
}

export type Kind = "providers" | "mcp-servers" | "agents";

export const settings = signal<Overview | null>(null);

export const addressOf = (kind: Kind, name: string) =>
  `/v1/settings/${kind}/${encodeURIComponent(name.trim())}`;

export async function load(): Promise<void> {
  settings.value = await api.get<Overview>("/v1/settings");
}

/** Shows what a change has led to, here and in the chat's pickers. */
export async function apply(change: Promise<Overview>): Promise<void> {
  try {
    settings.value = await change;
  } catch (error) {
    await load().catch(() => null); // the files may have been changed by hand
    throw error;
  }
  await refreshChoices();
}

const looksOf = (entry?: object) => JSON.stringify({ ...entry, revision: null });

/** Sends a change of an entry as it was read. A restart voids its revision, but not its looks. */
export async function revise(
  read: { revision: string | null } | undefined,
  send: (revision: string | null) => Promise<Overview>,
): Promise<Overview> {
  try {
    return await send(read?.revision ?? null);
  } catch (error) {
    if (!(error instanceof ApiError && error.code === "restarted")) throw error;
    const { defaultModel, providers, mcpServers, agents } = await api.get<Overview>("/v1/settings");
    const all = [defaultModel, ...providers.items, ...mcpServers.items, ...agents.items];
    const same = all.find((entry) => looksOf(entry) === looksOf(read));
    if (!same) throw error;
    return send(same.revision);
  }
}

export const saveDefaultModel = (model: string, { defaultModel }: Overview) =>
  revise(defaultModel, (revision) => api.put("/v1/settings/default-model", { model, revision }));
