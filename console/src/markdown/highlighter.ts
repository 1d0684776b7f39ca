// A worker, so that a long listing never holds up typing.

import hljs from "highlight.js/lib/common";

export interface Job {
  id: number;
  text: string;
  language: string;
}

/** A piece of text, and its classes. */
export type Span = [text: string, classes: string];

const LINES_IN_GROUP = 30;
const ENTITIES: Record<string, string> = { amp: "&", lt: "<", gt: ">", quot: '"', "#x27": "'" };

/** Spans as JSON, in groups of lines: the page redraws only a group whose string has changed. */
function groupsOf({ text, language }: Job): string[] {
  if (!hljs.getLanguage(language)) return [];
  const html = hljs.highlight(text, { language, ignoreIllegals: true }).value;
  const groups: string[] = [];
  const open: string[] = [];
  let spans: Span[] = [];
  let lines = 0;
  for (const [piece, classes] of html.matchAll(/<span class="([^"]*)">|<\/span>|[^<\n]+\n?|\n/g)) {
    if (classes !== undefined) open.push(classes);
    else if (piece === "</span>") open.pop();
    else {
      const plain = piece.replace(/&(#?\w+);/g, (whole, name) => ENTITIES[name] ?? whole);
      spans.push([plain, open.at(-1) ?? ""]);
      if (piece.endsWith("\n") && ++lines % LINES_IN_GROUP === 0) {
        groups.push(JSON.stringify(spans));
        spans = [];
      }
    }
  }
  return [...groups, JSON.stringify(spans)];
}

self.onmessage = ({ data }: MessageEvent<Job>) => postMessage([data.id, groupsOf(data)]);
