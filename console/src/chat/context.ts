import { type Signal, signal } from "@preact/signals";
import { createContext } from "preact";
import { useContext } from "preact/hooks";
import type { AgentSummary } from "../api/types";
import { agents, choices } from "../shell/state";
import { Feed } from "../transcript/feed";
import { isActive, type Thread, type Turn } from "../transcript/model";
import { Draft } from "./draft";

export const keyOf = ({ kind, name }: AgentSummary) => `${kind}:${name}`;

/** What the parts of one chat share. A new chat has no feed. */
export class ChatState {
  readonly feed: Feed | undefined;
  readonly draft: Draft;
  /** With no `turn`, it follows the latest. */
  readonly panel: Signal<{ turn?: Turn; thread?: Thread } | null> = signal(null);
  readonly isUndoing = signal(false);
  /** Counts what the user sends, so that the view can jump to it. */
  readonly sends = signal(0);

  constructor(id?: string) {
    this.feed = id ? new Feed(id) : undefined;
    this.draft = new Draft(id);
    const asked = new URLSearchParams(location.search);
    const named = agents
      .peek()
      .find(({ name, kind }) => name === asked.get(kind === "graph" ? "graph" : "agent"));
    if (named && !id) this.draft.pick({ target: keyOf(named) });
  }

  get last(): Turn | undefined {
    return this.feed?.transcript.value?.watch().last;
  }

  /** The run that Stop would end. */
  get activeRunId(): string | undefined {
    const { last } = this;
    if (last?.isActive) return last.id;
    return this.feed?.unstarted.value.find((run) => isActive(run.status) && run.id !== last?.id)
      ?.id;
  }

  /** The run that would read the draft. An inbox takes only text, and a graph reads none. */
  get steerable(): Turn | undefined {
    const { last, draft } = this;
    return last?.isActive && !last.nodes.length && !draft.now.files.length ? last : undefined;
  }

  /** Who gets the next prompt. */
  get target(): AgentSummary | undefined {
    const picked = agents.value.find((one) => keyOf(one) === this.draft.now.picks.target);
    const name = this.feed?.session.value?.agent || this.last?.main.agent;
    const named = agents.value.filter((one) => one.name === (name ?? choices.value?.defaultAgent));
    const isGraph = Boolean(this.last?.nodes.length);
    const usual = named.find((one) => (one.kind === "graph") === isGraph) ?? named[0];
    return picked ?? usual ?? agents.value.find((one) => one.kind === "model");
  }
}

export const ChatContext = createContext<ChatState | null>(null);

export function useChat(): ChatState {
  return useContext(ChatContext) as ChatState;
}

export function focusPrompt(): void {
  document.getElementById("prompt")?.focus();
}
