import "./tree.css";
import { ArrowLeft, Network, X } from "lucide";
import { useLayoutEffect, useRef } from "preact/hooks";
import { useChat } from "../chat/context";
import { RowList } from "../chat/row-list";
import type { Thread, Transcript } from "../transcript/model";
import { Empty, ErrorNote, IconButton, useFocusReturn } from "../ui";
import { spent } from "../ui/format";
import { labelOf } from "./status";
import { Timeline } from "./timeline";

function Child({ thread }: { thread: Thread }) {
  const { task, status, tokens, cost, error, rows } = thread.watch();
  return (
    <RowList
      rows={rows}
      label={`Transcript of ${thread.agent}`}
      before={<div class="bubble verbatim task-given">{task}</div>}
    >
      <ErrorNote error={error} />
      <p class="muted small">
        {[labelOf(status), spent(tokens, cost)].filter(Boolean).join(" · ")}
      </p>
    </RowList>
  );
}

/** Beside the chat, or over it where there is no room: a run's tree, or one delegate's work. */
export function TreePanel({ transcript }: { transcript: Transcript }) {
  const { panel } = useChat();
  const heading = useRef<HTMLHeadingElement>(null);
  const { thread, turn = transcript.watch().last } = panel.value ?? {};
  const show = (next?: Thread) => {
    panel.value = next && next === turn?.main ? null : { ...panel.value, thread: next };
  };
  const close = () => {
    panel.value = null;
  };
  useFocusReturn();
  useLayoutEffect(() => heading.current?.focus(), [thread]);
  return (
    <aside
      class="panel"
      aria-label="Agent tree"
      onKeyDown={({ key }) => key === "Escape" && close()}
    >
      <div class="view-head">
        {thread && <IconButton icon={ArrowLeft} label="Back to the tree" onClick={() => show()} />}
        <h2 ref={heading} tabIndex={-1} class="grow clip">
          {thread ? thread.chain.join(" › ") : "Agent tree"}
        </h2>
        <IconButton icon={X} label="Close the agent tree" onClick={close} />
      </div>
      {thread ? (
        <Child key={thread.key} thread={thread} />
      ) : (
        <div class="view-body">
          <div class="column">
            {turn ? (
              <Timeline turn={turn} onOpen={show} />
            ) : (
              <Empty icon={Network} title="No run yet" />
            )}
          </div>
        </div>
      )}
    </aside>
  );
}
