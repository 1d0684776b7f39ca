import { signal } from "@preact/signals";
import { api } from "../api/client";
import type { Session } from "../api/types";

/** Counts changes that the list should show at once. */
export const changes = signal(0);
export const renamed = signal<Session | null>(null);

export function refreshSessions(): void {
  changes.value = changes.peek() + 1;
}

export function titleOf({ name, title }: Session): string {
  return name || title || "Untitled";
}

export async function rename(id: string, name: string): Promise<void> {
  renamed.value = await api.patch<Session>(`/v1/sessions/${id}`, { name });
  refreshSessions();
}
