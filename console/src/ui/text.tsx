// Commands and diffs, in which what the reader sees must be what would run.

import type { ComponentChildren } from "preact";
import { useState } from "preact/hooks";
import { Button } from "./buttons";

/** Controls, direction marks, blanks that pass for a space, and whatever else has no glyph. */
const HIDDEN = /((?![\n\t ])[\p{Cc}\p{Cf}\p{Z}\p{Default_Ignorable_Code_Point}\u2800])/u;
const FIRST_LINES = 400;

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

/** A unified diff. */
export function Diff({ text }: { text: string }) {
  const [isWhole, setWhole] = useState(false);
  const lines = text.replace(/\n$/, "").split("\n");
  const shown = isWhole ? lines : lines.slice(0, FIRST_LINES);
  return (
    <div class="diff">
      <pre>
        {shown.map((line, at) => (
          <span class={`diff-${kindOf(line, at, lines) || "same"}`}>{revealed(`${line}\n`)}</span>
        ))}
      </pre>
      {shown.length < lines.length && (
        <Button small onClick={() => setWhole(true)}>
          Show the other {lines.length - shown.length} lines
        </Button>
      )}
    </div>
  );
}
