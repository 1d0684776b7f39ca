// From Markdown's tokens to elements. HTML in the source is shown as text.

import DOMPurify from "dompurify";
import { Image, Square, SquareCheck } from "lucide";
import { Marked, type Token } from "marked";
import { type ComponentChildren, h } from "preact";
import { Icon } from "../ui";
import { CodeBlock } from "./code";

const escaped = (text: string) => text.replace(/[&<>"]/g, (one) => `&#${one.charCodeAt(0)};`);

export const marked = new Marked({
  breaks: true,
  tokenizer: { html: () => undefined, tag: () => undefined },
  renderer: {
    // Never an <img>: its address could carry the conversation away.
    image: ({ href, text }) => `<a data-image href="${escaped(href)}">${escaped(text)}</a>`,
    checkbox: ({ checked }) => `<span data-done="${checked}"></span>`,
  },
});

const TAGS =
  "a blockquote br code del em h1 h2 h3 h4 h5 h6 hr li ol p pre span strong table tbody td th thead tr ul";
const ALLOWED = {
  RETURN_DOM_FRAGMENT: true as const,
  ALLOWED_TAGS: TAGS.split(" "),
  ALLOWED_ATTR: ["href", "class", "start", "align"],
  ADD_URI_SAFE_ATTR: ["start", "align"],
  ALLOWED_URI_REGEXP: /^(https?:\/\/|mailto:)/i,
};

function link(element: HTMLAnchorElement, children: ComponentChildren): ComponentChildren {
  const href = element.getAttribute("href");
  const isImage = "image" in element.dataset;
  const label = isImage ? (
    <span class="unloaded">
      <Icon of={Image} /> {element.textContent || "Image"}{" "}
      {element.host ? `(not loaded: open it at ${element.host})` : "(not loaded)"}
    </span>
  ) : (
    children
  );
  if (!href) return label;
  return (
    <a href={href} title={element.href} target="_blank" rel="noopener noreferrer">
      {label}
    </a>
  );
}

function converted(node: Node): ComponentChildren {
  if (node.nodeType !== Node.ELEMENT_NODE) return node.textContent;
  const element = node as HTMLElement;
  const tag = element.localName;
  if (tag === "pre") {
    const language = element.firstElementChild?.className.replace("language-", "") ?? "";
    return <CodeBlock text={(element.textContent ?? "").replace(/\n$/, "")} language={language} />;
  }
  if (tag === "span") {
    const isDone = element.dataset.done === "true";
    return (
      <span class="task" role="img" aria-label={isDone ? "Done" : "To do"}>
        <Icon of={isDone ? SquareCheck : Square} />
      </span>
    );
  }
  const children = Array.from(element.childNodes, converted);
  if (tag === "a") return link(element as HTMLAnchorElement, children);
  if (tag === "table") return h("div", { class: "table", tabIndex: 0 }, h(tag, null, children));
  // The page has the only h1.
  if (/^h\d$/.test(tag)) return h(`h${Math.min(6, Number(tag[1]) + 1)}`, null, children);
  const [start, align] = ["start", "align"].map((name) => element.getAttribute(name) ?? undefined);
  return h(tag, { start, align }, children);
}

/** Of one block. A listing, which may be long, needs no way through HTML. */
export function nodesOf(token: Token): ComponentChildren[] {
  if (token.type === "space") return [];
  if (token.type === "code") {
    return [
      <CodeBlock
        text={token.text.replace(/\n$/, "")}
        language={token.lang?.split(/\s/)[0] ?? ""}
      />,
    ];
  }
  const clean = DOMPurify.sanitize(marked.parser([token]), ALLOWED);
  return Array.from(clean?.children ?? [], converted);
}
