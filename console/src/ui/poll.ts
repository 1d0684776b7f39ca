import { useEffect } from "preact/hooks";

/** Calls `look` now, then at intervals while the page is in view. `look` must keep its identity. */
export function usePoll(look: () => unknown, milliseconds: number): void {
  useEffect(() => {
    const tick = () => document.hidden || look();
    const timer = setInterval(tick, milliseconds);
    document.addEventListener("visibilitychange", tick);
    look();
    return () => {
      clearInterval(timer);
      document.removeEventListener("visibilitychange", tick);
    };
  }, [look, milliseconds]);
}
