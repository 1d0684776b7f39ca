// What the user has typed, attached and picked in one conversation. It outlives a reload.

import { signal } from "@preact/signals";

const PREFIX = "ergo.draft.";

export interface Upload {
  id: string;
  name: string;
  mediaType: string;
  size: number;
}

export interface Picks {
  /** KIND:NAME. Like the others, empty for the default. */
  target: string;
  model: string;
  thinking: string;
  mode: string;
}

export interface Message {
  text: string;
  files: Upload[];
}

interface Stored extends Message {
  version: 1;
  picks: Picks;
  /** A send that got no answer, and so may have arrived. */
  doubt?: { key: string; message: string; path: string; body: object };
  /** What was sent, by run, in case that ends before the log has it. */
  unlogged: Record<string, Message>;
}

const BLANK: Stored = {
  version: 1,
  text: "",
  files: [],
  unlogged: {},
  picks: { target: "", model: "", thinking: "", mode: "" },
};

function stored(key: string): Stored {
  const found = JSON.parse(localStorage.getItem(key) ?? "{}");
  return found.version === BLANK.version ? { ...BLANK, ...found } : BLANK;
}

export class Draft {
  private readonly key: string;
  private readonly state;

  constructor(sessionId = "new") {
    this.key = PREFIX + sessionId;
    this.state = signal(stored(this.key));
  }

  get now(): Stored {
    return this.state.value;
  }

  set(fields: Partial<Stored>): void {
    this.state.value = { ...this.state.peek(), ...fields };
    const json = JSON.stringify(this.state.peek());
    try {
      if (json === JSON.stringify(BLANK)) localStorage.removeItem(this.key);
      else localStorage.setItem(this.key, json);
    } catch {
      // Too long to store. It stays on the page.
    }
  }

  pick(picks: Partial<Picks>): void {
    this.set({ picks: { ...this.state.peek().picks, ...picks } });
  }

  hold(runId: string, message: Message): void {
    this.set({ unlogged: { ...this.now.unlogged, [runId]: message } });
  }

  release(runId: string): void {
    const { [runId]: _, ...unlogged } = this.now.unlogged;
    this.set({ unlogged });
  }

  /** Adds to what is there. */
  restore({ text, files }: Message): void {
    const joined = [this.now.text, text].filter(Boolean).join("\n\n");
    this.set({ text: joined, files: [...this.now.files, ...files] });
  }
}

export function forgetDrafts(sessionId = ""): void {
  for (const key of Object.keys(localStorage)) {
    if (key.startsWith(PREFIX + sessionId)) localStorage.removeItem(key);
  }
}
