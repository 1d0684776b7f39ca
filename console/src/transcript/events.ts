// The frames of a session's event stream.

import type { Approval, Proposal, Run, Status, Usage } from "../api/types";

export interface Call {
  id: string;
  name: string;
  arguments: Record<string, unknown>;
}

export interface PlanStep {
  text: string;
  status: string;
  priority?: string;
}

export interface Media {
  index: number;
  type: string;
  mimeType: string;
  name?: string | null;
}

export interface AssistantMessage {
  content: (
    | { type: "text"; text: string }
    | { type: "thinking"; thinking: string; redacted?: boolean }
    | ({ type: "toolCall" } & Call)
  )[];
  stopReason?: string;
  model?: string;
  usage?: Usage;
  cost?: number;
}

export interface Picture {
  type: "image";
  mimeType: string;
  /** Base64. */
  data: string;
}

export interface ToolResult {
  toolCallId: string;
  toolName: string;
  content: ({ type: "text"; text: string } | Picture)[];
  isError?: boolean;
  details?: { diff?: unknown; withheld?: unknown; todos?: { text: string; done: boolean }[] };
}

export interface OwnCall {
  type: "tool_call";
  id: string;
  title: string;
  kind: string;
  status: string;
  input: string;
  output: string;
}

export type Report =
  | OwnCall
  | { type: "plan"; steps: PlanStep[] }
  | { type: "commands"; commands: Record<string, string> };

export interface Result {
  status: Status;
  text: string;
  error: string | null;
  errorCode: string | null;
  limit: string | null;
  retryAt: string | null;
  usage: Usage | null;
  cost: number | null;
  approvals: Approval[];
  proposals: Proposal[];
}

interface Kinds {
  run_started: { model: string; prompt: string; attachments: Media[]; parent: number };
  run_resumed: unknown;
  agent_started: { parentThread: number; task: string; step: string | null };
  agent_finished: { status: Status; error: string | null };
  text_delta: { text: string };
  thinking_delta: { text: string };
  attempt_failed: { error: string; retryIn: number | null };
  model_changed: { unavailable: string; model: string; reason: string };
  replied: { message: AssistantMessage };
  message_delivered: { messageId: string; text: string };
  compacted: { summary: string };
  tool_started: { call: Call; confined: boolean };
  tool_progress: { callId: string; text: string };
  tool_finished: { result: ToolResult };
  approval_requested: { approval: Approval };
  approval_decided: { approvalId: string; approved: boolean; by: string };
  reported: { report: Report };
  notice: { text: string };
  result: Result;
  branched: { to: number };
  undone: { paths: string[] };
  mode_changed: { mode: string };
  stream_failed: { message: string };
  run_changed: { run: Run };
}

interface Source {
  runId: string;
  agents: string[];
  thread: number;
  /** Only a durable event has these two. */
  seq: number;
  at: string;
}

export type Frame<Kind extends keyof Kinds = keyof Kinds> = {
  [Each in Kind]: { type: Each } & Source & Kinds[Each];
}[Kind];

export interface Fork {
  runId: string;
  heads: number[];
  index: number;
}
