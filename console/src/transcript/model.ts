// What events add up to. Each thing tells of its own changes, so that a delta redraws one row.

import { signal } from "@preact/signals";
import type { Approval, Status } from "../api/types";
import type { Call, Frame, OwnCall, Picture, PlanStep, Result } from "./events";

let lastKey = 0;

abstract class Watched {
  readonly key = ++lastKey;
  private readonly changes = signal(0);

  /** In a component: redraws it at each change. */
  watch(): this {
    this.changes.value;
    return this;
  }

  change(fields?: Partial<this>): void {
    Object.assign(this, fields);
    this.changes.value = this.changes.peek() + 1;
  }
}

export class Rows extends Watched {
  all: Row[] = [];
  /** How many have been put before the first. */
  prepended = 0;

  prepend({ all }: Rows): void {
    this.all = all.concat(this.all);
    this.prepended += all.length;
    this.change();
  }

  add<Added extends Row>(row: Added): Added {
    this.all.push(row);
    this.change();
    return row;
  }

  remove(row: Row): void {
    this.all.splice(this.all.lastIndexOf(row), 1);
    this.change();
  }
}

export class Reply extends Watched {
  text = "";
  thinking = "";
  isStreaming = true;
}

export class ToolUse extends Watched {
  state: "pending" | "running" | "completed" | "failed" | "withheld" | "cancelled" = "pending";
  output = "";
  diff = "";
  images: Picture[] = [];
  hasResult = false;
  isConfined = false;
  constructor(readonly call: Call) {
    super();
  }
}

export class OwnUse extends Watched {
  constructor(public call: OwnCall) {
    super();
  }
}

/** A request to a human. A delegate's is also shown in the main conversation. */
export class Request extends Watched {
  verdict: "open" | "approved" | "denied" | "void" = "open";
  by = "";
  constructor(readonly approval: Approval) {
    super();
  }
}

export class Note extends Watched {
  constructor(
    readonly text: string,
    readonly more = "",
  ) {
    super();
  }
}

/** Something that the user said during a run. */
export class Interjection extends Watched {
  constructor(readonly text: string) {
    super();
  }
}

/** One agent's work in one run. */
export class Thread extends Watched {
  status: Status = "running";
  error: string | null = null;
  end: number | undefined;
  /** Null if any part is unknown, and undefined before the first reply. */
  tokens: number | null | undefined;
  cost: number | null | undefined;
  activity = "";
  reply: Reply | undefined;
  readonly children: Thread[] = [];
  readonly chain: string[];
  readonly agent: string;
  readonly start: number;

  constructor(
    began: Frame,
    readonly rows: Rows,
    readonly task: string,
    readonly step: string | null = null,
  ) {
    super();
    this.chain = began.agents;
    this.agent = began.agents.at(-1) ?? "";
    this.start = Date.parse(began.at);
  }
}

/** One run. As a row, it is its prompt. */
export class Turn extends Watched {
  readonly id: string;
  readonly main: Thread;
  readonly threads = new Map<number, Thread>();
  readonly uses = new Map<string, ToolUse | OwnUse>();
  readonly requests = new Map<string, Request>();
  result: Result | undefined;
  ending: Ending | undefined;
  /** The nodes, if a graph leads the run. */
  nodes: { name: string; agent: string }[] = [];
  mayHaveWritten = false;

  constructor(
    readonly began: Frame<"run_started">,
    rows: Rows,
  ) {
    super();
    this.id = began.runId;
    this.main = new Thread(began, rows, began.prompt);
    this.threads.set(0, this.main);
  }

  get isActive(): boolean {
    return isActive(this.main.status);
  }
}

export class Ending extends Watched {
  constructor(
    readonly turn: Turn,
    readonly result: Result,
  ) {
    super();
  }
}

export type Row = Turn | Reply | ToolUse | OwnUse | Request | Note | Interjection | Thread | Ending;

export class Transcript extends Watched {
  readonly rows = new Rows();
  readonly turns: Turn[] = [];
  /** Asks for the runs before these, if there are any. */
  earlier: number | null = null;
  plan: PlanStep[] = [];
  commands: Record<string, string> = {};

  get last(): Turn | undefined {
    return this.turns.at(-1);
  }
}

export function isActive(status: Status): boolean {
  return ["queued", "running", "paused", "throttled"].includes(status);
}
