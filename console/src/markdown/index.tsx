import "./markdown.css";
import type { ComponentChildren } from "preact";
import { useEffect, useMemo, useState } from "preact/hooks";
import { marked, nodesOf } from "./nodes";

const LINK_DEFINITION = /^ {0,3}\[[^\]\n]+\]: /m;
/** Characters that are drawn in one frame. */
const STEP = 5000;

/** Parses a text that grows. Only its last two blocks can still change, so only they are redone. */
class Growing {
  private source = "";
  private settled: ComponentChildren[] = [];

  nodes(text: string, isWhole: boolean): ComponentChildren[] {
    if (!text.startsWith(this.source) || (isWhole && LINK_DEFINITION.test(text))) {
      this.source = "";
      this.settled = [];
    }
    const rest = text.slice(this.source.length);
    const tokens = marked.lexer(rest);
    const starts = tokens.flatMap((token, at) => (token.type === "space" ? [] : [at]));
    const closed = tokens.slice(0, isWhole ? 0 : (starts.at(-2) ?? 0));
    const raw = closed.map((token) => token.raw).join("");
    if (raw && rest.startsWith(raw)) {
      this.source += raw;
      this.settled.push(...tokens.splice(0, closed.length).flatMap(nodesOf));
    }
    return [...this.settled, ...tokens.flatMap(nodesOf)];
  }
}

/** A long text that comes at once is drawn as if it were streamed, so that keys get their turn. */
function useUnrolled(text: string): string {
  const [drawn, setDrawn] = useState(0);
  const reach = drawn + STEP;
  useEffect(() => {
    if (text.length > reach - STEP / 2) setDrawn(Math.min(reach, text.length));
  }, [text, reach]);
  return text.slice(0, reach);
}

export function Markdown(props: { text: string; streaming?: boolean }) {
  const text = useUnrolled(props.text);
  const streaming = props.streaming || text.length < props.text.length;
  const [growing] = useState(() => new Growing());
  const nodes = useMemo(() => {
    try {
      return growing.nodes(text.replace(/\r\n?/g, "\n"), !streaming);
    } catch {
      return <p class="verbatim">{text}</p>; // nested too deeply for the parser
    }
  }, [text, streaming]);
  return <div class="markdown">{nodes}</div>;
}
