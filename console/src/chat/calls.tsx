import { Network } from "lucide";
import { ApprovalCard } from "../approvals/card";
import type { OwnUse, Request, Thread, ToolUse } from "../transcript/model";
import { labelOf, StatusIcon } from "../tree/status";
import { Badge, Diff, Exact, Icon, revealed } from "../ui";
import { duration, spent } from "../ui/format";
import { useChat } from "./context";
import { Fold } from "./fold";
import { Preview } from "./media";

const SUBJECTS = [
  "command",
  "pattern",
  "operation",
  "path",
  "url",
  "query",
  "agent",
  "title",
  "action",
  "text",
];
// biome-ignore lint/suspicious/noControlCharactersInRegex: a terminal's colours
const COLOURS = /\x1b\[[\d;]*m|\r(?=\n)/g;

function subjectOf(given: Record<string, unknown>): string {
  const found = SUBJECTS.map((key) => given[key]).filter((value) => typeof value === "string");
  return found.join(" ").slice(0, 300).replace(/\n/g, " ↵ ");
}

function Output({ text }: { text: string }) {
  if (!text.trim()) return null;
  return (
    <div class="output" tabIndex={0}>
      <Exact text={text.replace(COLOURS, "").trimEnd()} />
    </div>
  );
}

export function ToolRow({ use }: { use: ToolUse }) {
  const { call, state, output, diff, images, isConfined } = use.watch();
  const { command } = call.arguments;
  const subject = subjectOf(call.arguments);
  const summary = (
    <>
      <StatusIcon status={state} />
      <span class="tool">{revealed(call.name)}</span>
      {subject && <code class="clip">{revealed(subject)}</code>}
      {isConfined && <Badge>sandboxed</Badge>}
    </>
  );
  const given = () =>
    typeof command === "string" ? command : JSON.stringify(call.arguments, null, 2);
  return (
    <div class="step">
      <Fold summary={summary} open={Boolean(diff) || (state === "running" && Boolean(output))}>
        {() =>
          diff ? (
            <div class="output from-top" tabIndex={0}>
              <Diff text={diff} />
            </div>
          ) : (
            <>
              <Exact text={given()} />
              <Output text={output} />
            </>
          )
        }
      </Fold>
      {images.length > 0 && (
        <div class="row wrap folded">
          {images.map((image) => (
            <Preview from={image} type={image.mimeType} name={`Image from ${call.name}`} />
          ))}
        </div>
      )}
    </div>
  );
}

export function OwnRow({ use }: { use: OwnUse }) {
  const { title, status, input, output } = use.watch().call;
  const summary = (
    <>
      <StatusIcon status={status} />
      <span class="clip">{revealed(title)}</span>
      <Badge>its own tool</Badge>
    </>
  );
  return (
    <Fold class="step" summary={summary}>
      {() => (
        <>
          <p class="muted small">The agent ran this itself, outside Ergo's permissions.</p>
          {input && <Exact text={input} />}
          <Output text={output} />
        </>
      )}
    </Fold>
  );
}

export function RequestRow({ request }: { request: Request }) {
  const { approval, verdict, by } = request.watch();
  if (verdict === "open") return <ApprovalCard approval={approval} />;
  const yes = approval.question ? "Answered" : "Approved";
  const said = { approved: yes, denied: "Denied", void: "Not answered" }[verdict];
  const subject = approval.question?.prompt ?? `${approval.tool} ${subjectOf(approval.arguments)}`;
  return (
    <p class="step row verdict" title={by && `By ${by}`}>
      <Badge tone={verdict === "approved" ? "ok" : "warn"}>{said}</Badge>
      <span class="clip">
        {approval.agents.at(-1)}: {revealed(subject)}
      </span>
    </p>
  );
}

export function DelegateRow({ thread }: { thread: Thread }) {
  const { agent, step, task, status, activity, tokens, cost, start, end } = thread.watch();
  const { panel, feed } = useChat();
  const open = () => {
    const turn = feed?.transcript.value?.turns.findLast((one) =>
      [...one.threads.values()].includes(thread),
    );
    panel.value = { turn, thread };
  };
  return (
    <button type="button" class="step delegate" onClick={open}>
      <StatusIcon status={status} />
      <span class="grow">
        <span class="row">
          <strong>{step ?? agent}</strong>
          <span class="muted small clip">
            {end
              ? `${duration(end - start)} · ${spent(tokens, cost)}`
              : `${labelOf(status)} ${activity}`}
          </span>
        </span>
        <span class="muted small clip">{task.slice(0, 300)}</span>
      </span>
      <Icon of={Network} class="muted" />
    </button>
  );
}
