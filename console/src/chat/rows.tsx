import { Brain, Info } from "lucide";
import { Markdown } from "../markdown";
import {
  Ending,
  Interjection,
  Note,
  OwnUse,
  Reply,
  Request,
  type Row,
  Thread,
  ToolUse,
} from "../transcript/model";
import { Icon } from "../ui";
import { DelegateRow, OwnRow, RequestRow, ToolRow } from "./calls";
import { EndingRow } from "./ending";
import { Fold } from "./fold";
import { PromptRow } from "./prompt";

function ReplyRow({ reply }: { reply: Reply }) {
  const { text, thinking, isStreaming } = reply.watch();
  const summary = (
    <>
      <Icon of={Brain} />
      {isStreaming && !text ? "Thinking…" : "Reasoning"}
    </>
  );
  return (
    <div class="stack tight reply" aria-busy={isStreaming}>
      {thinking && (
        <Fold class="reasoning" summary={summary}>
          {() => <Markdown text={thinking} streaming={isStreaming} />}
        </Fold>
      )}
      {text && <Markdown text={text} streaming={isStreaming} />}
    </div>
  );
}

function NoteRow({ note: { text, more } }: { note: Note }) {
  const line = (
    <>
      <Icon of={Info} />
      <span class="verbatim">{text}</span>
    </>
  );
  if (!more) return <p class="aside">{line}</p>;
  return <Fold summary={line}>{() => <p class="verbatim muted small">{more}</p>}</Fold>;
}

export function RowView({ row }: { row: Row }) {
  if (row instanceof Reply) return <ReplyRow reply={row} />;
  if (row instanceof ToolUse) return <ToolRow use={row} />;
  if (row instanceof OwnUse) return <OwnRow use={row} />;
  if (row instanceof Request) return <RequestRow request={row} />;
  if (row instanceof Thread) return <DelegateRow thread={row} />;
  if (row instanceof Note) return <NoteRow note={row} />;
  if (row instanceof Ending) return <EndingRow ending={row} />;
  if (row instanceof Interjection) return <div class="bubble verbatim">{row.text}</div>;
  return <PromptRow turn={row} />;
}
