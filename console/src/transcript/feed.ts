// One open conversation, kept up to date. The log is the truth: after any break, the feed asks
// for what follows the last `seq` that it has.

import { batch, signal } from "@preact/signals";
import { ApiError, api, type Page } from "../api/client";
import type { Run, Session } from "../api/types";
import { refreshSessions } from "../conversations/state";
import { refreshApprovals } from "../shell/state";
import { apply, dropDeltas } from "./apply";
import type { Fork, Frame, Result } from "./events";
import { isActive, ToolUse, Transcript } from "./model";
import { listen } from "./stream";

const DRAW_EVERY = 40;
const MAX_RETRY_DELAY = 4000;
const RUNS_IN_PAGE = 25;

interface Part {
  seq: number;
  events: Frame[];
  forks: Fork[];
  earlier: number | null;
}

const pathOf = (id: string) => `/v1/sessions/${encodeURIComponent(id)}`;
let early: { id: string; part: Promise<Part> } | undefined;

function partOf(id: string, before = 0): Promise<Part> {
  const asked = early?.id === id && early.part;
  early = undefined;
  return asked || api.get(`${pathOf(id)}/transcript?runs=${RUNS_IN_PAGE}&before=${before}`);
}

/** For the feed that is about to be opened, which also hears of any failure. */
export function askEarly(id: string): void {
  early = undefined;
  early = { id, part: partOf(id) };
  early.part.catch(() => {});
}

/** A message that the agent has yet to read. */
export interface Unread {
  id: string;
  text: string;
  followUp: boolean;
}

export class Feed {
  readonly path: string;
  readonly transcript = signal<Transcript | null>(null);
  readonly session = signal<Session | null>(null);
  readonly forks = signal(new Map<string, Fork>());
  /** Runs that the log doesn't have: queued, or ended before their start. */
  readonly unstarted = signal<Run[]>([]);
  readonly unread = signal<Unread[]>([]);
  readonly isOffline = signal(false);
  /** One that no retry would mend. */
  readonly error = signal<unknown>(null);
  private seq = 0;
  private isStale = true;
  private isClosed = false;
  private asked = 0;
  private connection = new AbortController();
  private queue: Frame[] = [];
  private timer: number | undefined;

  constructor(readonly id: string) {
    this.path = pathOf(id);
  }

  /** Gives the function that closes it. */
  open(): () => void {
    // A browser allows six connections to a server, so a tab in the background gives its up.
    const release = () => document.hidden && this.connection.abort();
    document.addEventListener("visibilitychange", release);
    this.follow();
    return () => {
      this.isClosed = true;
      this.connection.abort();
      document.removeEventListener("visibilitychange", release);
    };
  }

  /** Reads what the log doesn't say. A failure keeps what is shown. */
  async refresh(): Promise<void> {
    const mine = ++this.asked;
    const found = await Promise.all([
      api.get<Session>(this.path),
      api.get<Page<Run & Result>>(`/v1/runs?limit=20&sessionId=${this.id}`),
      api.get<Page<Unread>>(`${this.path}/inbox`),
    ]).catch(() => null);
    if (!found || mine !== this.asked) return;
    const [session, { items: runs }, inbox] = found;
    const started = runs.findIndex((run) => run.firstSeq);
    batch(() => {
      this.session.value = session;
      this.unstarted.value = runs.slice(0, started < 0 ? undefined : started).reverse();
      this.unread.value = inbox.items;
    });
    const latest = runs[started];
    if (latest && !isActive(latest.status)) await this.closeUnlogged(latest);
  }

  /** A run that no worker could take up has ended without a word in the log. */
  private async closeUnlogged(run: Run & Result): Promise<void> {
    const transcript = this.transcript.peek();
    const isOpen = () => transcript?.last?.id === run.id && transcript.last.isActive;
    if (!transcript || !isOpen() || run.status === "stopped") return;
    const session = await api.get<Session>(this.path).catch(() => null);
    if (!isOpen() || session?.seq !== this.seq) return;
    const source = { runId: run.id, agents: [run.agent], thread: 0, seq: this.seq };
    apply(transcript, { ...run, ...source, type: "result", at: session.updatedAt });
  }

  private async follow(): Promise<void> {
    let delay = 0;
    while (!this.isClosed && !this.error.peek()) {
      this.connection = new AbortController();
      try {
        if (this.isStale) await this.load();
        if (document.hidden) {
          await new Promise((go) =>
            document.addEventListener("visibilitychange", go, { once: true }),
          );
          continue;
        }
        await listen(`${this.path}/events?after=${this.seq}`, this.connection, {
          opened: () => {
            delay = 0;
            this.joined();
          },
          frames: (frames) => {
            for (const frame of frames) this.queue.push(frame);
            this.timer ??= setTimeout(() => this.draw(), DRAW_EVERY);
          },
        });
      } catch (error) {
        if (error instanceof ApiError && [400, 403, 404, 410, 422].includes(error.status)) {
          this.error.value = error;
          return;
        }
        this.isOffline.value = !this.connection.signal.aborted;
      }
      this.draw();
      await new Promise((go) => setTimeout(go, delay));
      delay = Math.min(MAX_RETRY_DELAY, delay * 2 + 250);
    }
  }

  async loadEarlier(): Promise<void> {
    const shown = this.transcript.peek();
    if (!shown?.earlier) return;
    const { transcript, forks } = await this.page(shown.earlier);
    if (shown !== this.transcript.peek()) return;
    batch(() => {
      this.forks.value = new Map([...forks, ...this.forks.peek()]);
      shown.turns.unshift(...transcript.turns);
      shown.rows.prepend(transcript.rows);
      const plan = shown.plan.length ? shown.plan : transcript.plan;
      shown.change({ earlier: transcript.earlier, plan });
    });
  }

  private async page(before = 0) {
    const { seq, events, forks, earlier } = await partOf(this.id, before);
    const transcript = new Transcript();
    transcript.earlier = earlier;
    for (const event of events) apply(transcript, event);
    return { seq, transcript, forks: new Map(forks.map((fork) => [fork.runId, fork])) };
  }

  private async load(): Promise<void> {
    const { seq, transcript, forks } = await this.page();
    this.seq = seq;
    this.isStale = false;
    batch(() => {
      this.forks.value = forks;
      this.transcript.value = transcript;
    });
  }

  /** The server sends the deltas and the outputs so far again. */
  private joined(): void {
    const turn = this.transcript.peek()?.last;
    for (const thread of turn?.threads.values() ?? []) dropDeltas(thread);
    for (const use of turn?.uses.values() ?? []) {
      if (use instanceof ToolUse && use.state === "running") use.change({ output: "" });
    }
    this.isOffline.value = false;
    this.refresh();
  }

  private draw(): void {
    clearTimeout(this.timer);
    this.timer = undefined;
    const frames = this.queue.splice(0);
    const transcript = this.transcript.peek();
    if (!transcript || this.isStale) return;
    batch(() => {
      for (const frame of frames) {
        if (frame.seq <= this.seq) continue;
        if (frame.type === "stream_failed") this.error.value = new Error(frame.message);
        if (leavesBranch(frame)) {
          this.isStale = true;
          return this.connection.abort();
        }
        this.seq = frame.seq ?? this.seq;
        apply(transcript, frame);
      }
    });
    const has = (...types: Frame["type"][]) => frames.some(({ type }) => types.includes(type));
    if (has("run_changed", "run_started", "message_delivered", "result")) this.refresh();
    if (has("run_started", "run_resumed", "result")) refreshSessions();
    if (has("approval_requested", "approval_decided", "result")) refreshApprovals();
  }
}

/** The first prompt after a move may be a new fork, which only the server can count. */
function leavesBranch(frame: Frame): boolean {
  return frame.type === "run_started" ? frame.parent !== frame.seq - 1 : frame.type === "branched";
}
