import { useEffect, useMemo, useState } from "preact/hooks";
import { CopyButton, revealed } from "../ui";
import type { Job, Span } from "./highlighter";

const MAX_HIGHLIGHTED = 200_000;
/** Characters that get their colours in one step. */
const STEP = 4000;
const PLAIN_GROUP = /(?:[^\n]*\n){30}|.+/gs;
const waiting = new Map<number, (groups: string[]) => void>();
let worker: Worker | undefined;
let lastId = 0;

declare const trustedTypes: { createPolicy<Rules>(name: string, rules: Rules): Rules } | undefined;

function startWorker(): Worker {
  const rules = { createScriptURL: (_: string) => "/assets/highlighter.js" };
  const policy =
    typeof trustedTypes === "undefined" ? rules : trustedTypes.createPolicy("highlighter", rules);
  const started = new Worker(policy.createScriptURL(""), { type: "module" });
  started.onmessage = ({ data: [id, groups] }) => {
    waiting.get(id)?.(groups);
    waiting.delete(id);
  };
  return started;
}

function highlight(text: string, language: string): Promise<string[]> {
  worker ??= startWorker();
  worker.postMessage({ id: ++lastId, text, language } satisfies Job);
  return new Promise((resolve) => waiting.set(lastId, resolve));
}

function Group({ json, rest }: { json: string; rest: string }) {
  return useMemo(
    () => (
      <span class="lines">
        {(JSON.parse(json) as Span[]).map(([text, classes]) =>
          classes ? <span class={classes}>{revealed(text)}</span> : revealed(text),
        )}
        {revealed(rest)}
      </span>
    ),
    [json, rest],
  );
}

/** What has come since the last highlighting is shown plain, so that text never waits for it. */
export function CodeBlock({ text, language }: { text: string; language: string }) {
  const [done, setDone] = useState({ text: "", groups: [] as string[] });
  const [job] = useState({ isUnderWay: false });
  useEffect(() => {
    if (!language || job.isUnderWay || done.text === text || text.length > MAX_HIGHLIGHTED) return;
    job.isUnderWay = true;
    const part = text.slice(0, (text.startsWith(done.text) ? done.text.length : 0) + STEP);
    highlight(part, language).then((groups) => {
      job.isUnderWay = false;
      setDone({ text: part, groups });
    });
  }, [text, language, done]);
  const fits = done.groups.length > 0 && text.startsWith(done.text);
  const groups = fits ? done.groups : ["[]"];
  const [rest = "", ...plain] = text.slice(fits ? done.text.length : 0).match(PLAIN_GROUP) ?? [];
  return (
    <div class="code">
      <div class="row code-head">
        <span class="grow clip">{language}</span>
        <CopyButton text={text} label="Copy the code" />
      </div>
      <pre tabIndex={0}>
        <code>
          {groups.map((json, at) => (
            <Group json={json} rest={at === groups.length - 1 ? rest : ""} />
          ))}
          {plain.map((lines) => (
            <Group json="[]" rest={lines} />
          ))}
        </code>
      </pre>
    </div>
  );
}
