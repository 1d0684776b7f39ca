// Takes one event into a transcript. A replay and the live stream go the same way.

import { MODES } from "../ui/format";
import type { Call, Frame } from "./events";
import {
  Ending,
  Interjection,
  isActive,
  Note,
  OwnUse,
  Reply,
  Request,
  Rows,
  Thread,
  ToolUse,
  type Transcript,
  Turn,
} from "./model";
import { sum, tokensOf } from "./spend";

/** The model of a message that the runtime wrote itself. */
const PROGRAM = "ergo/program";
const MAX_LIVE_OUTPUT = 20_000;
const NEVER_WRITE = /^(read|ls|find|grep|git_read|todo|subagent|graph|questionnaire|propose_plan)$/;

export function dropDeltas(thread: Thread): void {
  if (thread.reply) thread.rows.remove(thread.reply);
  thread.reply = undefined;
}

function textOf(content: { type: string; text?: string }[]): string {
  return content.map((part) => part.text ?? "").join("");
}

function use(turn: Turn, thread: Thread, call: Call): ToolUse {
  const known = turn.uses.get(call.id);
  if (known instanceof ToolUse) return known;
  const added = thread.rows.add(new ToolUse(call));
  turn.uses.set(call.id, added);
  return added;
}

function replied(turn: Turn, thread: Thread, { message }: Frame<"replied">): void {
  const text = textOf(message.content);
  let thinking = "";
  for (const part of message.content) {
    if (part.type === "thinking" && !part.redacted) thinking += part.thinking;
  }
  if (text.trim() || thinking.trim()) {
    (thread.reply ?? thread.rows.add(new Reply())).change({ text, thinking, isStreaming: false });
    thread.reply = undefined;
  } else dropDeltas(thread);
  if (message.stopReason === "length") {
    thread.rows.add(new Note("The reply was cut off at the model's limit."));
  }
  for (const part of message.content) {
    if (part.type !== "toolCall") continue;
    if (message.model === PROGRAM && part.name === "graph") {
      turn.change({ nodes: (part.arguments.plan as { steps: Turn["nodes"] }).steps });
    }
    use(turn, thread, part);
  }
  if (message.model === PROGRAM) return;
  const tokens = sum([thread.tokens, tokensOf(message.usage)]);
  thread.change({ tokens, cost: sum([thread.cost, message.cost ?? null]), activity: "" });
}

function finished(transcript: Transcript, turn: Turn, event: Frame<"tool_finished">): void {
  const { toolCallId, toolName, content, details, isError } = event.result;
  const used = turn.uses.get(toolCallId);
  if (!(used instanceof ToolUse)) return;
  used.change({
    state: details?.withheld ? "withheld" : isError ? "failed" : "completed",
    output: textOf(content),
    images: content.filter((part) => part.type === "image"),
    diff: typeof details?.diff === "string" ? details.diff : "",
    hasResult: true,
  });
  if (!event.thread && details?.todos && ["todo", "propose_plan"].includes(toolName)) {
    const status = (done: boolean) => (done ? "completed" : "pending");
    transcript.change({
      plan: details.todos.map(({ text, done }) => ({ text, status: status(done) })),
    });
  }
}

function reported(transcript: Transcript, turn: Turn, thread: Thread, event: Frame<"reported">) {
  const { report } = event;
  if (report.type === "tool_call") {
    const key = `${event.thread} ${report.id}`;
    const known = turn.uses.get(key);
    if (known instanceof OwnUse) known.change({ call: report });
    else turn.uses.set(key, thread.rows.add(new OwnUse(report)));
  } else if (event.thread) return;
  else if (report.type === "plan") transcript.change({ plan: report.steps });
  else transcript.change({ commands: report.commands });
}

function request(turn: Turn, thread: Thread, { approval }: Frame<"approval_requested">): void {
  const added = thread.rows.add(new Request(approval));
  if (thread !== turn.main) {
    turn.main.rows.add(added);
    thread.change({ status: "paused" });
  }
  turn.requests.set(approval.id, added);
}

function abandon(turn: Turn): void {
  for (const each of turn.requests.values()) {
    if (each.verdict === "open") each.change({ verdict: "void" });
  }
  for (const each of turn.uses.values()) {
    if (each instanceof ToolUse && !each.hasResult) each.change({ state: "cancelled" });
  }
}

function rested(turn: Turn, result: Frame<"result">): void {
  const status = result.retryAt ? "throttled" : result.status;
  for (const thread of turn.threads.values()) {
    if (thread.reply && status === "cancelled") thread.reply.change({ isStreaming: false });
    else dropDeltas(thread);
    thread.reply = undefined;
    if (thread !== turn.main && thread.end) continue;
    thread.change({ status, end: isActive(status) ? undefined : Date.parse(result.at) });
  }
  if (!isActive(status) && status !== "stopped") abandon(turn);
  // A request that was made again, as its file had changed, leaves the first one behind.
  for (const [id, each] of status === "paused" ? turn.requests : []) {
    const isAsked = result.approvals.some((approval) => approval.id === id);
    if (each.verdict === "open" && !isAsked) each.change({ verdict: "void" });
  }
  const ending = status === "paused" ? undefined : new Ending(turn, { ...result, status });
  turn.change({ result, ending: ending && turn.main.rows.add(ending) });
}

function resumed(turn: Turn): void {
  if (turn.ending && turn.ending.result.status !== "completed") turn.main.rows.remove(turn.ending);
  for (const thread of turn.threads.values()) {
    dropDeltas(thread);
    if (thread === turn.main || isActive(thread.status) || thread.status === "stopped") {
      thread.change({ status: "running", end: undefined });
    }
  }
  turn.change({ result: undefined, ending: undefined });
}

function within(transcript: Transcript, turn: Turn, thread: Thread, event: Frame): unknown {
  const { rows } = thread;
  switch (event.type) {
    case "text_delta":
    case "thinking_delta": {
      const field = event.type === "text_delta" ? "text" : "thinking";
      thread.reply ??= rows.add(new Reply());
      return thread.reply.change({ [field]: thread.reply[field] + event.text });
    }
    case "attempt_failed":
      dropDeltas(thread);
      return event.retryIn === null || rows.add(new Note(`${event.error} Trying again.`));
    case "replied":
      return replied(turn, thread, event);
    case "tool_started":
      turn.mayHaveWritten ||= !NEVER_WRITE.test(event.call.name);
      thread.change({ activity: event.call.name });
      return use(turn, thread, event.call).change({ state: "running", isConfined: event.confined });
    case "tool_progress": {
      const used = turn.uses.get(event.callId);
      if (!(used instanceof ToolUse) || used.hasResult) return;
      return used.change({ output: (used.output + event.text).slice(-MAX_LIVE_OUTPUT) });
    }
    case "tool_finished":
      thread.change({ activity: "" });
      return finished(transcript, turn, event);
    case "approval_requested":
      return request(turn, thread, event);
    case "approval_decided":
      if (thread !== turn.main) thread.change({ status: "running" });
      return turn.requests
        .get(event.approvalId)
        ?.change({ verdict: event.approved ? "approved" : "denied", by: event.by });
    case "agent_finished":
      dropDeltas(thread);
      return thread.change({ status: event.status, error: event.error, end: Date.parse(event.at) });
    case "message_delivered":
      return rows.add(new Interjection(event.text));
    case "model_changed":
      return rows.add(
        new Note(`Going on with ${event.model}, as ${event.unavailable} failed.`, event.reason),
      );
    case "compacted":
      return rows.add(new Note("Earlier messages were summarised to make room.", event.summary));
    case "notice":
      return rows.add(new Note(event.text));
    case "reported":
      return reported(transcript, turn, thread, event);
    case "run_resumed":
      resumed(turn);
      return transcript.change();
    case "result":
      rested(turn, event);
      return transcript.change();
  }
}

/** A client of the OpenAI route brings its earlier messages with it. */
function beforeAnyRun(rows: Rows, event: Frame): void {
  if (event.type === "message_delivered") rows.add(new Interjection(event.text));
  if (event.type !== "replied") return;
  const text = textOf(event.message.content);
  if (text) rows.add(new Reply()).change({ text, isStreaming: false });
}

export function apply(transcript: Transcript, event: Frame): void {
  const { rows, last: turn } = transcript;
  if (event.type === "run_started") {
    if (turn && turn.main.agent !== event.agents[0]) transcript.commands = {};
    transcript.turns.push(rows.add(new Turn(event, rows)));
    transcript.change();
  } else if (event.type === "undone") {
    const { length } = event.paths;
    const text = `Undid the changes to ${length === 1 ? event.paths[0] : `${length} files`}.`;
    if (length) rows.add(new Note(text, length > 1 ? event.paths.join("\n") : ""));
  } else if (event.type === "branched") {
    for (const thread of turn?.threads.values() ?? []) {
      if (isActive(thread.status))
        thread.change({ status: "cancelled", end: Date.parse(event.at) });
    }
    if (turn) abandon(turn);
  } else if (event.type === "mode_changed") {
    rows.add(new Note(`The permission mode is now ${MODES[event.mode] ?? event.mode}.`));
  } else if (!turn) {
    beforeAnyRun(rows, event);
  } else if (event.type === "agent_started") {
    const child = new Thread(event, new Rows(), event.task, event.step);
    const parent = turn.threads.get(event.parentThread) ?? turn.main;
    turn.threads.set(event.thread, parent.rows.add(child));
    parent.children.push(child);
    turn.change();
  } else {
    const thread = turn.id === event.runId && turn.threads.get(event.thread);
    if (thread) within(transcript, turn, thread, event);
  }
}
