import { CircleAlert, CircleCheck } from "lucide";
import { useState } from "preact/hooks";
import { useAction } from "../api/hooks";
import { ErrorNote, Icon } from "../ui";
import type { Trial } from "./store";
import "./settings.css";

/** The state of a button that tries something, and what came of it. */
export function useTrial() {
  const { busy, error, run } = useAction();
  const [outcome, setOutcome] = useState<Trial | null>(null);
  const start = (attempt: () => Promise<Trial>) =>
    run(async () => {
      setOutcome(null);
      setOutcome(await attempt());
    });
  return { busy, error, outcome, start, clear: () => setOutcome(null) };
}

export type Trying = ReturnType<typeof useTrial>;

/** `listed` also shows what it found, such as a server's tools. */
export function Outcome({ of, listed }: { of: Trying; listed?: boolean }) {
  const { outcome, error } = of;
  if (!outcome) return <ErrorNote error={error} />;
  const tone = outcome.ok ? "ok" : outcome.needsSignIn ? "warn" : "danger";
  return (
    <>
      <div class={`note ${tone}`} role={outcome.ok ? "status" : "alert"}>
        <Icon of={outcome.ok ? CircleCheck : CircleAlert} />
        <span class="grow">{outcome.message}</span>
      </div>
      {listed && outcome.items.length > 0 && (
        <ul class="plain small found" tabIndex={0} aria-label="What it offers">
          {outcome.items.map(({ id, description }) => (
            <li key={id}>
              <code>{id}</code> <span class="muted">{description}</span>
            </li>
          ))}
        </ul>
      )}
    </>
  );
}
