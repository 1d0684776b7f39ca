import type { ComponentChildren } from "preact";
import { useEffect } from "preact/hooks";
import { useAction } from "../api/hooks";
import { ErrorNote, Spinner } from "../ui";
import { load, type Overview, settings } from "./store";

/** Reads the settings, and says what keeps them from taking effect. */
export function Loaded({ children }: { children: (shown: Overview) => ComponentChildren }) {
  const { error, run } = useAction();
  useEffect(() => void run(load), []);
  const shown = settings.value;
  if (error) return <ErrorNote error={error} retry={() => run(load)} />;
  if (!shown) return <Spinner />;
  const stale = `The files don't load, so runs still get the earlier settings. ${shown.loadError}`;
  return (
    <>
      <ErrorNote error={shown.loadError && stale} />
      {shown.ownWorkers && (
        <p class="note warn">
          This server uses Temporal, and each worker reads files of its own. Changes here reach only
          this server: make them on the workers too, and restart those.
        </p>
      )}
      {children(shown)}
    </>
  );
}
