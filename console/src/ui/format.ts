const compact = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 });

/** The permission modes, in words. */
export const MODES: Record<string, string> = {
  plan: "Read only",
  default: "Ask first",
  acceptEdits: "Accept edits",
  propose: "Propose only",
  bypassPermissions: "Never ask",
};

export function duration(milliseconds: number): string {
  const seconds = Math.max(0, milliseconds) / 1000;
  if (seconds < 60) return `${seconds.toFixed(seconds < 10 ? 1 : 0)} s`;
  const minutes = Math.floor(seconds / 60);
  if (minutes < 60) return `${minutes} min ${Math.floor(seconds % 60)} s`;
  return `${Math.floor(minutes / 60)} h ${minutes % 60} min`;
}

function money(cost: number): string {
  if (!cost) return "$0";
  return cost < 0.0001 ? "under $0.0001" : `$${cost.toFixed(cost < 1 ? 4 : 2)}`;
}

/** Null is unknown, and undefined is nothing yet. */
export function spent(tokens: number | null | undefined, cost: number | null | undefined): string {
  if (tokens === undefined) return "";
  if (tokens === null && typeof cost !== "number") return "usage unknown";
  const used =
    tokens === null ? "tokens unknown" : `${compact.format(tokens).toLowerCase()} tokens`;
  return `${used} · ${typeof cost === "number" ? money(cost) : "cost unknown"}`;
}
