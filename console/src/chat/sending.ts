// Nothing leaves the draft until the server has it, and a second try never makes a second run.

import { ApiError, api, request } from "../api/client";
import type { Run } from "../api/types";
import { refreshSessions } from "../conversations/state";
import { navigate, path } from "../shell/router";
import { choices } from "../shell/state";
import type { Turn } from "../transcript/model";
import type { ChatState } from "./context";
import { Draft, type Message, type Upload } from "./draft";

export type Delivery = "steer" | "follow-up";

const RUNS = "/v1/runs";

/** `randomUUID` is missing on plain HTTP. */
const newKey = () => crypto.getRandomValues(new Uint32Array(4)).join("-");

export function upload(name: string, content: Blob): Promise<Upload> {
  return api.post(`/v1/attachments?name=${encodeURIComponent(name.slice(-255))}`, content);
}

function runFor(chat: ChatState, prompt: string, files: Upload[]) {
  const { target, feed, draft } = chat;
  const { model, thinking, mode } = draft.now.picks;
  const isExternal = target?.kind === "external";
  return {
    prompt,
    sessionId: feed?.id,
    [target?.kind === "graph" ? "graph" : "agent"]: target?.name,
    attachments: files.map((file) => file.id),
    model: (!isExternal && model) || undefined,
    thinking: (!isExternal && thinking) || undefined,
    permissionMode: choices.value?.permissionModes.includes(mode) ? mode : undefined,
  };
}

function postOnce(path: string, body: object, key: string): Promise<Run> {
  return api.post(path, body, { headers: { "Idempotency-Key": key } });
}

/** Takes the message out of the draft, and leaves what has been added since. */
export function clear({ draft }: ChatState, { text, files }: Message): void {
  draft.set({
    text: draft.now.text.startsWith(text) ? draft.now.text.slice(text.length) : draft.now.text,
    files: draft.now.files.filter((file) => !files.includes(file)),
    doubt: undefined,
  });
}

/** Gives the run, if the message began one. */
async function deliver(chat: ChatState, message: Message, how: Delivery, planned?: string) {
  const { draft, steerable } = chat;
  const identity = JSON.stringify(message);
  const doubt = draft.now.doubt?.message === identity ? draft.now.doubt : undefined;
  const key = doubt?.key ?? newKey();
  const attempt = ({ path, body }: { path: string; body: object }) => {
    draft.set({ doubt: { key, message: identity, path, body } });
    return postOnce(path, body, key);
  };
  if (doubt?.path === RUNS) return attempt(doubt);
  const { text, files } = message;
  const steering = steerable &&
    !planned && { path: `${RUNS}/${steerable.id}/${how}`, body: { text } };
  const interjection = doubt ?? steering;
  try {
    if (interjection) return void (await attempt(interjection));
  } catch (error) {
    // 409: the run has ended meanwhile.
    if (!(error instanceof ApiError && error.status === 409)) throw error;
  }
  const body = { ...runFor(chat, planned ?? text, files), plan: Boolean(planned) };
  return attempt({ path: RUNS, body });
}

/** Sends the draft or, as a task to plan first, `planned`. */
export async function send(chat: ChatState, how: Delivery, planned?: string): Promise<void> {
  const { draft, feed } = chat;
  const message = { text: draft.now.text, files: draft.now.files };
  const run = await deliver(chat, message, how, planned).catch((error) => {
    const isRefusal = error instanceof ApiError && error.status >= 400 && error.status < 500;
    if (isRefusal) draft.set({ doubt: undefined });
    throw error;
  });
  clear(chat, message);
  chat.sends.value++;
  if (feed) {
    if (run) draft.hold(run.id, message);
    feed.refresh();
  } else if (run) {
    new Draft(run.sessionId).set({ ...draft.now, unlogged: { [run.id]: message } });
    // Leave to act without asking is for one conversation.
    draft.set({ text: "", files: [] });
    draft.pick({ mode: "" });
    if (path.value === "/") navigate(`/c/${run.sessionId}`);
  }
  refreshSessions();
}

export function partPath(sessionPath: string, seq: number, index: number): string {
  return `${sessionPath}/entries/${seq}/parts/${index}`;
}

/** Gives the function that sends `prompt` in place of the turn's, on a new branch. */
export function brancher(chat: ChatState, { began }: Turn): (prompt: string) => Promise<void> {
  const attempts = new Map<string, string>();
  let files: Upload[] | undefined;
  const copy = async ({ index, name }: (typeof began.attachments)[number]) => {
    const part = await request("GET", partPath(chat.feed?.path ?? "", began.seq, index));
    return upload(name || "image", await part.blob());
  };
  return async (prompt) => {
    files ??= await Promise.all(began.attachments.map(copy));
    const run = { ...runFor(chat, prompt, files), after: began.parent };
    const identity = JSON.stringify(run);
    const key = attempts.get(identity) ?? newKey();
    attempts.set(identity, key);
    const { id } = await postOnce(RUNS, run, key);
    attempts.clear();
    chat.draft.hold(id, { text: prompt, files });
    chat.sends.value++;
    chat.feed?.refresh();
  };
}
