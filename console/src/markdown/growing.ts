import type { Token, Tokens } from "marked";
import type { ComponentChildren } from "preact";
import { marked, nodesOf } from "./nodes";

const LINK_DEFINITION = /^ {0,3}\[[^\]\n]+\]: /m;
/** Characters after which a list or a table goes on as a new one. */
const PIECE = 16_000;

/** Where a long block is cut, and what the rest needs: a table's head, or a list's next number. */
interface Cut {
  at: number;
  head: string;
  start?: number;
}

const rawOf = (tokens: Token[]) => tokens.map((token) => token.raw).join("");

/** A whole row or item must follow the cut, since the last one may yet become something else. */
function cutOf(token: Token): Cut | undefined {
  if (token.raw.length < PIECE) return;
  if (token.type === "table") {
    const head = `${token.raw.split("\n", 2).join("\n")}\n`;
    const at = token.raw.indexOf("\n", head.length + PIECE) + 1;
    return at && token.raw.includes("\n", at) ? { at, head } : undefined;
  }
  if (token.type !== "list") return;
  const { items, start } = token as Tokens.List;
  let at = 0;
  for (const [index, item] of items.slice(0, -2).entries()) {
    at += item.raw.length;
    if (at > PIECE) return { at, head: "", start: Number(start) + index + 1 };
  }
}

/** Parses a text that grows. Only its last two blocks can still change, so only they are redone. */
export class Growing {
  private source = "";
  private settled: ComponentChildren[] = [];
  private cut: Cut | undefined;

  nodes(text: string, isWhole: boolean): ComponentChildren[] {
    if (!text.startsWith(this.source) || (isWhole && LINK_DEFINITION.test(text))) {
      this.source = "";
      this.settled = [];
      this.cut = undefined;
    }
    const rest = (this.cut?.head ?? "") + text.slice(this.source.length);
    const tokens = this.tokensOf(rest);
    if (!isWhole) {
      for (const [index, token] of tokens.entries()) {
        const cut = cutOf(token);
        const raw = cut && rawOf(tokens.slice(0, index)) + token.raw.slice(0, cut.at);
        if (!raw || !rest.startsWith(raw)) continue;
        this.settle(raw, this.tokensOf(raw), cut);
        return this.nodes(text, false);
      }
      const starts = tokens.flatMap((token, at) => (token.type === "space" ? [] : [at]));
      const closed = starts.at(-2) ?? 0;
      const raw = rawOf(tokens.slice(0, closed));
      if (raw && rest.startsWith(raw)) this.settle(raw, tokens.splice(0, closed));
    }
    return [...this.settled, ...tokens.flatMap(nodesOf)];
  }

  private tokensOf(rest: string): Token[] {
    const tokens = marked.lexer(rest);
    const [first] = tokens;
    if (this.cut && first?.type === "list" && first.ordered) first.start = this.cut.start;
    return tokens;
  }

  private settle(raw: string, tokens: Token[], cut?: Cut): void {
    this.source += raw.slice(this.cut?.head.length);
    this.settled.push(...tokens.flatMap(nodesOf));
    this.cut = cut;
  }
}
