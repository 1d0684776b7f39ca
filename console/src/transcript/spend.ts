// A sum with an unknown part (null) is unknown, never a smaller number.

import type { Usage } from "../api/types";

export function tokensOf(usage: Usage | null | undefined): number | null {
  return usage ? usage.input + usage.output + usage.cacheRead + usage.cacheWrite : null;
}

export function sum(parts: (number | null | undefined)[]): number | null | undefined {
  const given = parts.filter((part) => part !== undefined);
  if (!given.length) return undefined;
  return given.reduce((total, part) => (total === null || part === null ? null : total + part));
}
