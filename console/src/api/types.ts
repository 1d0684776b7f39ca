// What the service sends, as far as the console reads it.

export type Tier = "read_only" | "reversible" | "external" | "irreversible";
export type Status =
  | "queued"
  | "running"
  | "paused"
  | "throttled"
  | "stopped"
  | "completed"
  | "failed"
  | "refused"
  | "cancelled";

export interface Me {
  caller: string;
  token: string;
  scopes: string[];
  loopback: boolean;
}

export interface Choices {
  defaultAgent: string | null;
  model: string | null;
  models: string[];
  modelPatterns: string[];
  permissionMode: string;
  permissionModes: string[];
  thinkingLevels: string[];
  maxAttachmentBytes: number;
  canUndo: boolean;
}

export interface AgentSummary {
  name: string;
  kind: "agent" | "graph" | "external" | "model";
  description: string;
}

export interface Session {
  id: string;
  name: string;
  title: string;
  agent: string;
  status: Status | null;
  seq: number;
  updatedAt: string;
}

export interface Proposal {
  id: string;
  sessionId: string;
  tool: string;
  arguments: Record<string, unknown>;
  agents: string[];
  tier: Tier;
  reason: string;
  diff: string | null;
}

export interface Approval extends Proposal {
  rules: string[];
  question: { prompt: string; schema: Record<string, unknown>; problem?: string } | null;
}

export interface Usage {
  input: number;
  output: number;
  cacheRead: number;
  cacheWrite: number;
}

export interface Run {
  id: string;
  sessionId: string;
  agent: string;
  status: Status;
  title: string;
  error: string | null;
  firstSeq: number | null;
}
