import type { AgentSummary, Tier } from "../api/types";

export interface Agent extends AgentSummary {
  role: string | null;
  source: "root" | "project" | "user" | "package" | "built-in";
  package: string | null;
}

export interface Package {
  name: string;
  version: string | null;
  commit: string | null;
  source: string | null;
  agents: number;
  skills: number;
  templates: number;
}

export interface Power {
  tool: string;
  only: string | null;
  denied: string[];
  tier: Tier | null;
  outcome: "run" | "sandbox" | "ask" | "propose" | "deny" | null;
  through: string[];
}

export interface Detail extends Agent {
  model: string | null;
  permissionMode: string;
  isolated: boolean;
  powers: Power[];
  outsideTheGate: string[];
  team: { name: string; role: string; external: boolean; tools: string[]; delegates: number[] }[];
  teamSize: number;
  nodes: { name: string; agent: string; maxVisits: number | null }[];
  edges: { source: string | null; target: string | null; kind: string; label: string }[];
  path: string | null;
  command: string | null;
}

export const SOURCES: Record<Agent["source"], string> = {
  root: "This server's own",
  project: "This project's",
  user: "The operator's",
  package: "From a package",
  "built-in": "Built in",
};

/** A graph may have the name of an agent. */
export function addressOf({ name, kind }: Pick<Agent, "name" | "kind">): string {
  return `/agents/${kind === "graph" ? "graphs/" : ""}${encodeURIComponent(name)}`;
}

export function counted(count: number, noun: string): string {
  return `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
}
