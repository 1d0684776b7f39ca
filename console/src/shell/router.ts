// Real addresses. A plain <a href="/..."> is all that a view needs for a link.

import { signal } from "@preact/signals";
import { useEffect } from "preact/hooks";

export const path = signal(location.pathname);

export function navigate(to: string, { replace = false } = {}): void {
  if (to !== location.pathname) history[replace ? "replaceState" : "pushState"](null, "", to);
  path.value = location.pathname;
}

export function segments(): string[] {
  const parts = path.value.split("/").slice(1);
  try {
    return parts.map(decodeURIComponent);
  } catch {
    return parts; // a stray percent sign
  }
}

export function useTitle(title: string): void {
  useEffect(() => {
    document.title = `${title} · Ergo`;
  }, [title]);
}

addEventListener("popstate", () => {
  path.value = location.pathname;
});

addEventListener("click", (event) => {
  const link = (event.target as Element).closest?.("a");
  if (event.defaultPrevented || event.metaKey || event.ctrlKey || event.shiftKey) return;
  const to = link?.getAttribute("href"); // a link in a drawing has no `pathname`
  if (!to?.startsWith("/") || link?.hasAttribute("target")) return;
  event.preventDefault();
  navigate(to);
});
