// What follows the last row: work under way, and whatever waits its turn.

import { X } from "lucide";
import { useEffect } from "preact/hooks";
import { api, type Page } from "../api/client";
import { useAction, useGet } from "../api/hooks";
import type { Proposal, Run } from "../api/types";
import { ProposalCard } from "../approvals/proposal";
import { may } from "../shell/state";
import type { Feed, Unread } from "../transcript/feed";
import { isActive, type Turn } from "../transcript/model";
import { labelOf, StatusIcon } from "../tree/status";
import { ErrorNote, IconButton } from "../ui";
import { focusPrompt, useChat } from "./context";

function Waiting(props: { text: string; when: string; withdraw: () => Promise<unknown> }) {
  const { error, run } = useAction();
  return (
    <div>
      <div class="bubble verbatim waiting">{props.text}</div>
      <div class="row end actions">
        <span class="facts">{props.when}</span>
        {may("run") && (
          <IconButton small icon={X} label="Take it back" onClick={() => run(props.withdraw)} />
        )}
      </div>
      <ErrorNote error={error} />
    </div>
  );
}

function Unstarted({ run, feed }: { run: Run; feed: Feed }) {
  const { draft } = useChat();
  const sent = draft.now.unlogged[run.id];
  const hasEnded = !isActive(run.status);
  useEffect(() => {
    if (!hasEnded || !sent) return;
    draft.restore(sent);
    draft.release(run.id);
  }, [hasEnded, sent]);
  if (hasEnded) {
    const isNews = run.status === "failed" && feed.unstarted.value.at(-1) === run;
    return <ErrorNote error={isNews && `“${run.title}” did not start. ${run.error}`} />;
  }
  const withdraw = () => api.post(`/v1/runs/${run.id}/cancel`).then(() => feed.refresh());
  const names = sent?.files.map((file) => file.name).join(", ");
  const when = run.error ?? (names ? `Queued, with ${names}` : "Queued");
  return <Waiting text={sent?.text || run.title} when={when} withdraw={withdraw} />;
}

function UnreadMessage({ message, feed }: { message: Unread; feed: Feed }) {
  const { draft, last } = useChat();
  const during = message.followUp ? "Follows the answer" : "Read before its next step";
  const withdraw = async () => {
    await api.delete(`${feed.path}/inbox/${message.id}`);
    draft.restore({ text: message.text, files: [] });
    focusPrompt();
    await feed.refresh();
  };
  const when = last?.isActive ? during : "Goes with your next message";
  return <Waiting text={message.text} when={when} withdraw={withdraw} />;
}

function Proposals({ feed, last }: { feed: Feed; last: Turn }) {
  const { data, reload } = useGet<Page<Proposal>>(`/v1/proposals?limit=200&sessionId=${feed.id}`);
  useEffect(reload, [last]);
  return (
    <>
      {data?.items.map((proposal) => (
        <ProposalCard key={proposal.id} proposal={proposal} onSettled={reload} />
      ))}
    </>
  );
}

export function Pending({ feed }: { feed: Feed }) {
  const { last, activeRunId, draft } = useChat();
  const { turns = [], earlier } = feed.transcript.value ?? {};
  useEffect(() => {
    for (const id of Object.keys(draft.now.unlogged)) {
      if (turns.some((turn) => turn.id === id)) draft.release(id);
    }
  }, [last, draft.now.unlogged]);
  const status = last?.main.watch().status;
  const hasProposed = earlier || turns.some((turn) => turn.result?.proposals.length);
  return (
    <>
      {status === "running" && (
        <p class="aside working">
          <StatusIcon status="running" /> Working…
        </p>
      )}
      <p class="unseen" role="status">
        {status && `${last?.main.agent}: ${labelOf(status)}`}
      </p>
      {last && hasProposed && !activeRunId && <Proposals feed={feed} last={last} />}
      {feed.unread.value.map((message) => (
        <UnreadMessage key={message.id} message={message} feed={feed} />
      ))}
      {feed.unstarted.value
        .filter((run) => run.id !== last?.id)
        .map((run) => (
          <Unstarted key={run.id} run={run} feed={feed} />
        ))}
    </>
  );
}
