// The inbox: all that waits for a human, over every run.

import { Inbox, X } from "lucide";
import { useCallback, useRef, useState } from "preact/hooks";
import type { Page } from "../api/client";
import { useGet } from "../api/hooks";
import type { Approval, Proposal, Run, Session } from "../api/types";
import { may, me, refreshApprovals } from "../shell/state";
import { Empty, ErrorNote, IconButton, Spinner, usePoll, View } from "../ui";
import { ApprovalCard } from "./card";
import { ProposalCard } from "./proposal";

interface Origin {
  sessionId: string;
  caller: string;
  createdAt: string;
}

const SHOWN = 25;
const WHEN = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });

/** The last answer outlasts a failed request, so that a half-filled form does too. */
function useLive<T>(path: string) {
  const { data, error, reload } = useGet<Page<T & Origin>>(path);
  const last = useRef(data);
  last.current = data ?? last.current;
  // A reload gives up the request before it, so on a slow line none would ever finish.
  const answer = useRef<unknown>(undefined);
  const askedAfter = useRef<unknown>(undefined);
  answer.current = data ?? error;
  const look = useCallback(() => {
    if (answer.current === askedAfter.current) return;
    askedAfter.current = answer.current;
    reload();
  }, []);
  usePoll(look, 2000);
  return { page: last.current, error, reload };
}

function From({ sessionId, caller, createdAt }: Origin) {
  const { data } = useGet<Session>(`/v1/sessions/${sessionId}`);
  return (
    <p class="row muted small request-origin">
      <a class="clip" href={`/c/${sessionId}`}>
        {data?.name || data?.title || "The conversation"}
      </a>
      {caller !== me.value?.caller && <span>of {caller}</span>}
      <time dateTime={createdAt}>{WHEN.format(new Date(createdAt))}</time>
    </p>
  );
}

function Applied({ run, onClose }: { run: Run & { text?: string }; onClose: () => void }) {
  const isDone = run.status === "completed";
  const isGoing = run.status === "queued" || run.status === "running";
  const words = isDone
    ? "Applied."
    : isGoing
      ? "It is being applied."
      : `It was not applied. ${run.error ?? ""}`;
  return (
    <div class={`note ${isDone ? "ok" : isGoing ? "" : "danger"}`} role="status">
      <span class="grow">
        {words} <a href={`/c/${run.sessionId}`}>Open the conversation</a>
      </span>
      <IconButton small icon={X} label="Dismiss" onClick={onClose} />
    </div>
  );
}

export default function Approvals() {
  const [everyone, setEveryone] = useState(false);
  const [applied, setApplied] = useState<Run>();
  const query = `?limit=${SHOWN}&all=${everyone}`;
  const approvals = useLive<Approval>(`/v1/approvals${query}`);
  const proposals = useLive<Proposal>(`/v1/proposals${query}`);
  const [asked, proposed] = [approvals.page?.items, proposals.page?.items];
  const error = approvals.error ?? proposals.error;
  const onSettled = (run?: Run) => {
    setApplied(run);
    proposals.reload();
    refreshApprovals();
  };
  const scope = may("admin") && (
    <label class="row small everyones">
      <input type="checkbox" checked={everyone} onChange={() => setEveryone(!everyone)} />
      Every caller's
    </label>
  );
  const more = <p class="muted small">These are the oldest {SHOWN}. More appear as you decide.</p>;
  return (
    <View title="Approvals" actions={scope}>
      <ErrorNote error={error} />
      {!(asked && proposed) && !error && <Spinner />}
      {asked?.map((approval) => (
        <ApprovalCard key={approval.id} approval={approval} onDecided={approvals.reload}>
          <From {...approval} />
        </ApprovalCard>
      ))}
      {approvals.page?.next && more}
      {Boolean(proposed?.length) && (
        <div>
          <h2>Proposals</h2>
          <p class="muted small">Their runs have ended. Each call is made only if you apply it.</p>
        </div>
      )}
      {applied && <Applied run={applied} onClose={() => setApplied(undefined)} />}
      {proposed?.map((proposal) => (
        <ProposalCard key={proposal.id} proposal={proposal} onSettled={onSettled}>
          <From {...proposal} />
        </ProposalCard>
      ))}
      {proposals.page?.next && more}
      {asked?.length === 0 && proposed?.length === 0 && (
        <Empty icon={Inbox} title="Nothing waits for you">
          When an agent needs your approval or an answer, it appears here.
        </Empty>
      )}
    </View>
  );
}
