import { Network, RotateCw, Undo2 } from "lucide";
import { useMemo } from "preact/hooks";
import { api } from "../api/client";
import { useAction } from "../api/hooks";
import { choices, may } from "../shell/state";
import type { Ending } from "../transcript/model";
import { tokensOf } from "../transcript/spend";
import { Badge, Button, CopyButton, ErrorNote, IconButton } from "../ui";
import { duration, spent } from "../ui/format";
import { useChat } from "./context";
import { ExternalSignIn } from "./external";
import { brancher } from "./sending";

/** How a run ended, what it took, and what can be done about it. */
export function EndingRow({ ending: { turn, result } }: { ending: Ending }) {
  const chat = useChat();
  const { status, error, retryAt, text, errorCode } = result;
  const branch = useMemo(() => brancher(chat, turn), [turn]);
  const action = useAction();
  const isLatest = chat.last?.watch().ending?.result === result && may("run");
  const isIdle = isLatest && !chat.activeRunId;
  const resume = () => action.run(() => api.post(`/v1/runs/${turn.id}/resume`));
  const facts = [
    turn.main.end && turn.main.agent,
    turn.main.end && duration(turn.main.end - turn.main.start),
    result.usage && spent(tokensOf(result.usage), result.cost),
  ];
  const showTree = () => {
    chat.panel.value = { turn };
  };
  const undo = () => {
    chat.isUndoing.value = true;
  };
  return (
    <div class="stack tight ending">
      {(status === "failed" || status === "refused") && (
        <ErrorNote error={error ?? `The run was ${status}.`} />
      )}
      {(status === "stopped" || status === "throttled") && (
        <div class="note warn">
          <span class="grow">
            {error}{" "}
            {retryAt && `It goes on by itself at ${new Date(retryAt).toLocaleTimeString()}.`}
          </span>
          {isLatest && (
            <Button small busy={action.busy} onClick={resume}>
              Go on now
            </Button>
          )}
        </div>
      )}
      {isIdle && errorCode === "sign-in-required" && <ExternalSignIn agent={turn.main.agent} />}
      <ErrorNote error={action.error} />
      <div class="row wrap actions">
        {status === "cancelled" && <Badge>Stopped</Badge>}
        {text && <CopyButton text={text} label="Copy the answer" />}
        {isIdle && (
          <IconButton
            small
            icon={RotateCw}
            label="Ask again, on a new branch"
            onClick={() => action.run(() => branch(turn.began.prompt))}
          />
        )}
        {turn.threads.size > 1 && (
          <IconButton small icon={Network} label="Show this run's agents" onClick={showTree} />
        )}
        {isIdle && turn.mayHaveWritten && choices.value?.canUndo && (
          <Button small kind="quiet" icon={Undo2} onClick={undo}>
            Undo
          </Button>
        )}
        <span class="facts" title={turn.began.model}>
          {facts.filter(Boolean).join(" · ")}
        </span>
      </div>
    </div>
  );
}
