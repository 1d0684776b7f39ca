// What every view may need. `me` and `choices` are loaded before any view is shown.

import { signal } from "@preact/signals";
import { allPages, api, type Page } from "../api/client";
import type { AgentSummary, Approval, Choices, Me } from "../api/types";

export const me = signal<Me | null>(null);
export const choices = signal<Choices | null>(null);
export const agents = signal<AgentSummary[]>([]);
export const openApprovals = signal(0);
export const drawerOpen = signal(false);

export function may(scope: "run" | "approve" | "admin"): boolean {
  return Boolean(me.value?.scopes.some((held) => held === scope || held === "admin"));
}

/** Call it after a change of settings, so that the chat's pickers show it. */
export async function refreshChoices(): Promise<void> {
  const [offered, listed] = await Promise.all([
    api.get<Choices>("/v1/choices"),
    allPages<AgentSummary>("/v1/agents"),
  ]);
  agents.value = listed;
  choices.value = offered;
}

/** For the count in the sidebar. A failure leaves the last count. */
export async function refreshApprovals(): Promise<void> {
  const count = async (kind: string) =>
    (await api.get<Page<Approval>>(`/v1/${kind}?limit=100`)).items.length;
  const counts = await Promise.all([count("approvals"), count("proposals")]).catch(() => null);
  if (counts) openApprovals.value = counts[0] + counts[1];
}
