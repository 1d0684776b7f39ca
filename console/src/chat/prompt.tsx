import { ChevronLeft, ChevronRight, Pencil } from "lucide";
import { useLayoutEffect, useMemo, useState } from "preact/hooks";
import { api } from "../api/client";
import { useAction } from "../api/hooks";
import { may } from "../shell/state";
import type { Fork } from "../transcript/events";
import type { Turn } from "../transcript/model";
import { GraphNodes } from "../tree/timeline";
import { Button, CopyButton, ErrorNote, IconButton } from "../ui";
import { useChat } from "./context";
import { Preview } from "./media";
import { brancher, partPath } from "./sending";
import { useGrowing } from "./typing";

const LONG = 1200;

function Editor({ turn, onClose }: { turn: Turn; onClose: () => void }) {
  const chat = useChat();
  const [text, setText] = useState(turn.began.prompt);
  const box = useGrowing(text);
  const branch = useMemo(() => brancher(chat, turn), [turn]);
  const { busy, error, run } = useAction();
  const submit = async () => (await run(() => branch(text))) && onClose();
  const onKeyDown = (event: KeyboardEvent) => {
    if (event.key === "Escape") onClose();
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    submit();
  };
  useLayoutEffect(() => box.current?.focus(), []);
  return (
    <div class="stack tight editor">
      <textarea
        ref={box}
        aria-label="Edited message"
        value={text}
        onInput={(event) => setText(event.currentTarget.value)}
        onKeyDown={onKeyDown}
      />
      <ErrorNote error={error} />
      <div class="row wrap end">
        <span class="grow muted small">Files stay as they are.</span>
        <Button small onClick={onClose}>
          Cancel
        </Button>
        <Button small kind="primary" busy={busy} onClick={submit}>
          Send as a branch
        </Button>
      </div>
    </div>
  );
}

function Branches({
  fork: { heads, index },
  parent,
  onPick,
}: {
  fork: Fork;
  parent: Turn["began"]["parent"];
  onPick: (to: number) => void;
}) {
  const isBusy = Boolean(useChat().activeRunId) || !may("run");
  const step = (by: number) => {
    const to = heads[index + by];
    const isOff = isBusy || to === undefined;
    // It keeps the focus through the move, even if that leads to the last branch.
    return {
      id: `fork-${parent}-by${by}`,
      "aria-disabled": isOff,
      onClick: () => isOff || onPick(to),
    };
  };
  return (
    <span class="row branches">
      <IconButton small icon={ChevronLeft} label="Previous branch" {...step(-1)} />
      <span class="muted small">{`${index + 1} / ${heads.length}`}</span>
      <IconButton small icon={ChevronRight} label="Next branch" {...step(1)} />
    </span>
  );
}

export function PromptRow({ turn }: { turn: Turn }) {
  const { feed, panel, activeRunId } = useChat();
  const { prompt, attachments, seq, parent } = turn.watch().began;
  const [isEditing, setEditing] = useState(false);
  const [isWhole, setWhole] = useState(prompt.length <= LONG);
  const moving = useAction();
  const fork = feed?.forks.value.get(turn.id);
  const move = (to: number) => moving.run(() => api.post(`${feed?.path}/branch`, { to }));
  return (
    <div class="stack tight prompt">
      {attachments.length > 0 && (
        <div class="row wrap end">
          {attachments.map(({ index, mimeType, name }) => (
            <Preview
              from={partPath(feed?.path ?? "", seq, index)}
              type={mimeType}
              name={name || "Attached image"}
            />
          ))}
        </div>
      )}
      {isEditing ? (
        <Editor turn={turn} onClose={() => setEditing(false)} />
      ) : (
        <div>
          {prompt && (
            <div class="bubble verbatim" dir="auto">
              {isWhole ? prompt : `${prompt.slice(0, LONG / 2)}… `}
              {!isWhole && (
                <Button small onClick={() => setWhole(true)}>
                  Show all
                </Button>
              )}
            </div>
          )}
          <div class="row end actions">
            <span class="row on-hover">
              <CopyButton text={prompt} label="Copy the message" />
              {!activeRunId && may("run") && (
                <IconButton
                  small
                  icon={Pencil}
                  label="Edit the message"
                  onClick={() => setEditing(true)}
                />
              )}
            </span>
            {fork && <Branches fork={fork} parent={parent} onPick={move} />}
          </div>
        </div>
      )}
      <ErrorNote error={moving.error} />
      {turn.nodes.length > 0 && (
        <GraphNodes
          turn={turn}
          onOpen={(thread) => {
            panel.value = { turn, thread };
          }}
        />
      )}
    </div>
  );
}
