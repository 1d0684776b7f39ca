import { Check } from "lucide";
import type { ComponentChildren } from "preact";
import { api } from "../api/client";
import { useAction } from "../api/hooks";
import type { Proposal, Run } from "../api/types";
import { may } from "../shell/state";
import { Button, ErrorNote, revealed } from "../ui";
import { NO_SCOPE } from "./card";
import { Chain, once, Request, TierBadge } from "./request";

interface Props {
  proposal: Proposal & { applyingRunId?: string | null };
  /** With the run that has applied it, unless it was dropped. */
  onSettled: (run?: Run) => void;
  children?: ComponentChildren;
}

export function ProposalCard({ proposal, onSettled, children }: Props) {
  const { busy, error, run } = useAction();
  const settle = (how: string) =>
    once(() => run(async () => onSettled(await api.post(`/v1/proposals/${proposal.id}/${how}`))));
  const { agents, tool, tier, applyingRunId } = proposal;
  return (
    <article class="card stack request" aria-label={`${agents.at(-1)} proposes ${tool}`}>
      <div>
        <div class="row request-head">
          <p class="grow">
            <Chain agents={agents} /> proposes <code>{revealed(tool)}</code>
          </p>
          <TierBadge tier={tier} />
        </div>
        {children}
      </div>
      <Request of={proposal} />
      <ErrorNote error={error} />
      {applyingRunId ? (
        <p class="note">It is applied once the conversation's earlier runs have ended.</p>
      ) : may("approve") ? (
        <div class="row">
          <Button kind="primary" icon={Check} busy={busy} onClick={settle("apply?wait=30")}>
            Apply
          </Button>
          <Button onClick={settle("drop")}>Drop</Button>
        </div>
      ) : (
        <p class="note">{NO_SCOPE}</p>
      )}
    </article>
  );
}
