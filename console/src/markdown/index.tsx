import "./markdown.css";
import type { ComponentChildren } from "preact";
import { useMemo, useState } from "preact/hooks";
import { marked, nodesOf } from "./nodes";

const LINK_DEFINITION = /^ {0,3}\[[^\]\n]+\]: /m;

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
      this.settled.push(...nodesOf(tokens.splice(0, closed.length)));
    }
    return [...this.settled, ...nodesOf(tokens)];
  }
}

export function Markdown({ text, streaming = false }: { text: string; streaming?: boolean }) {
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
