import { useEffect, useState } from "preact/hooks";
import { api } from "../api/client";
import { useAction } from "../api/hooks";
import { Button, Dialog, ErrorNote, revealed, Spinner } from "../ui";

interface Report {
  preview: boolean;
  found: boolean;
  restored: string[];
  removed: string[];
  conflicts: { path: string; message: string }[];
  uncovered: string[];
}

function Listed({ title, lines }: { title: string; lines: string[] }) {
  if (!lines.length) return null;
  return (
    <section>
      <h3>{title}</h3>
      <ul class="plain">
        {lines.map((line) => (
          <li>
            <code>{revealed(line)}</code>
          </li>
        ))}
      </ul>
    </section>
  );
}

/** Shows what would change before anything does. */
export function UndoDialog({ path, onClose }: { path: string; onClose: () => void }) {
  const [report, setReport] = useState<Report>();
  const { busy, error, run } = useAction();
  const ask = (preview: boolean) =>
    run(async () => {
      const answer = await api.post<Report>(`${path}/undo`, { scope: "run", preview });
      // The user has to hear of a file that was changed since the preview, and so stays.
      if (preview || answer.conflicts.length > (report?.conflicts.length ?? 0)) setReport(answer);
      else onClose();
    });
  useEffect(() => void ask(true), []);
  const canUndo = report?.preview && report.found;
  return (
    <Dialog title="Undo the last run's changes" onClose={onClose}>
      {!report && !error && <Spinner />}
      {report && !report.found && <p>There is nothing to undo.</p>}
      {report && (
        <>
          <Listed title={report.preview ? "To be put back" : "Put back"} lines={report.restored} />
          <Listed title={report.preview ? "To be removed" : "Removed"} lines={report.removed} />
          <Listed
            title="Left as they are"
            lines={report.conflicts.map((one) => `${one.path}: ${one.message}`)}
          />
          <Listed title="Commands whose changes stay" lines={report.uncovered} />
        </>
      )}
      <ErrorNote error={error} />
      <div class="row end">
        <Button onClick={onClose}>{canUndo ? "Cancel" : "Done"}</Button>
        {canUndo && (
          <Button kind="primary" busy={busy} onClick={() => ask(false)}>
            Undo
          </Button>
        )}
      </div>
    </Dialog>
  );
}
