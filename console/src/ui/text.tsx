// Commands and diffs, in which what the reader sees must be what would run.

import type { ComponentChildren } from "preact";
import { useEffect, useMemo, useState } from "preact/hooks";
import { Button } from "./buttons";

/** Controls, direction marks, blanks that pass for a space, and whatever else has no glyph. */
const HIDDEN = /((?![\n\t ])[\p{Cc}\p{Cf}\p{Z}\p{Default_Ignorable_Code_Point}\u2800])/u;
const LINES_IN_STEP = 400;

/** The text, with each character that hides or reorders text replaced by its code. */
export function revealed(text: string): ComponentChildren {
  return text.split(HIDDEN).map((piece, at) => {
    if (at % 2 === 0) return piece;
    const code = piece.codePointAt(0)?.toString(16).toUpperCase().padStart(4, "0");
    return <mark class="hidden-character">U+{code}</mark>;
  });
}

/** A block of exact text. It wraps, so that no part of a command is out of sight. */
export function Exact({ text }: { text: string }) {
  return <pre class="exact">{revealed(text)}</pre>;
}

function kindOf(line: string, at: number, lines: string[]): string {
  const isHeader = (from: number) =>
    lines[from]?.startsWith("--- ") &&
    lines[from + 1]?.startsWith("+++ ") &&
    lines[from + 2]?.startsWith("@@");
  if (line.startsWith("@@") || isHeader(at) || isHeader(at - 1)) return "place";
  return { "+": "added", "-": "removed" }[line.charAt(0)] ?? "";
}

function Lines({ all, from }: { all: string[]; from: number }) {
  const drawn = (line: string, at: number) => (
    <span class={`diff-${kindOf(line, from + at, all) || "same"}`}>{revealed(`${line}\n`)}</span>
  );
  return useMemo(() => all.slice(from, from + LINES_IN_STEP).map(drawn), [all, from]);
}

/** A unified diff. */
export function Diff({ text }: { text: string }) {
  const [steps, setSteps] = useState(1);
  const lines = useMemo(() => text.replace(/\n$/, "").split("\n"), [text]);
  const left = lines.length - steps * LINES_IN_STEP;
  // The rest comes a step in each frame, so that keys get their turn.
  useEffect(() => {
    if (steps > 1 && left > 0) setSteps(steps + 1);
  }, [steps]);
  return (
    <div class="diff">
      <pre>
        {Array.from({ length: steps }, (_, step) => (
          <Lines all={lines} from={step * LINES_IN_STEP} />
        ))}
      </pre>
      {steps === 1 && left > 0 && (
        <Button small onClick={() => setSteps(2)}>
          Show the other {left} lines
        </Button>
      )}
    </div>
  );
}
