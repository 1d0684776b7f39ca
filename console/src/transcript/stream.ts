// Server-sent events over `fetch`, since EventSource can't send a token.

import { request } from "../api/client";
import type { Frame } from "./events";

/** The server sends a keep-alive far more often. */
const SILENCE = 50_000;

export interface Listener {
  opened: () => void;
  frames: (frames: Frame[]) => void;
}

function parsed(block: string): Frame[] {
  const data = block.split("\n").find((line) => line.startsWith("data:"));
  return data ? [JSON.parse(data.slice(5))] : [];
}

/** Resolves when the server ends the stream, and throws if it breaks or falls silent. */
export async function listen(path: string, stop: AbortController, to: Listener): Promise<void> {
  const response = await request("GET", path, undefined, { signal: stop.signal });
  const reader = response.body?.pipeThrough(new TextDecoderStream()).getReader();
  to.opened();
  let unfinished = "";
  while (reader) {
    const watchdog = setTimeout(() => stop.abort(), SILENCE);
    const { value } = await reader.read().finally(() => clearTimeout(watchdog));
    if (value === undefined || stop.signal.aborted) return;
    const blocks = (unfinished + value).split("\n\n");
    unfinished = blocks.pop() ?? "";
    to.frames(blocks.flatMap(parsed));
  }
}
