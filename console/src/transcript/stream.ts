// Server-sent events over `fetch`, since EventSource can't send a token.

import { request } from "../api/client";
import type { Frame } from "./events";

/** The server sends a keep-alive far more often. */
const SILENCE = 50_000;

export interface Listener {
  opened: () => void;
  frames: (frames: Frame[]) => void;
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
    const lines = value.split("\n");
    lines[0] = unfinished + lines[0];
    unfinished = lines.pop() ?? "";
    const data = lines.filter((line) => line.startsWith("data:"));
    to.frames(data.map((line) => JSON.parse(line.slice(5))));
  }
}
