// One call, plan or question that waits for a human. The inbox and the chat both show it.

import "./approvals.css";
import { Check } from "lucide";
import type { ComponentChildren } from "preact";
import { useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";
import { api } from "../api/client";
import { useAction } from "../api/hooks";
import type { Approval } from "../api/types";
import { may, refreshApprovals } from "../shell/state";
import { Badge, Button, ErrorNote, Field, revealed } from "../ui";
import { answerOf, entryOf } from "./fields";
import { Fields } from "./form";
import { Chain, isPlan, once, Request, TierBadge } from "./request";

interface Props {
  approval: Approval;
  onDecided?: () => void;
  /** A line under the heading, such as where it is from. */
  children?: ComponentChildren;
}

const OUTCOMES = { approve: "Approved", deny: "Denied", answer: "Answered" };

export const NO_SCOPE = "This token can't decide: it lacks the scope approve.";

function Denial(props: {
  verb: string;
  busy: boolean;
  onBack: () => void;
  onDeny: (reason: string) => void;
}) {
  const form = useRef<HTMLFormElement>(null);
  useLayoutEffect(() => form.current?.querySelector("input")?.focus(), []);
  const submit = (event: Event) => {
    event.preventDefault();
    props.onDeny(form.current?.querySelector("input")?.value ?? "");
  };
  return (
    <form
      ref={form}
      class="stack tight"
      onSubmit={submit}
      onKeyDown={({ key }) => key === "Escape" && props.onBack()}
    >
      <Field label="Reason (optional)" hint="The agent reads it, and goes on.">
        <input type="text" maxLength={10000} autocomplete="off" />
      </Field>
      <div class="row">
        <Button kind="danger" type="submit" busy={props.busy}>
          {props.verb}
        </Button>
        <Button kind="quiet" onClick={props.onBack}>
          Back
        </Button>
      </div>
    </form>
  );
}

export function ApprovalCard({ approval, onDecided, children }: Props) {
  const { id, agents, tool, question, rules } = approval;
  const { busy, error, run } = useAction();
  const [isDenying, setDenying] = useState(false);
  const [outcome, setOutcome] = useState("");
  const entry = useMemo(() => question && entryOf(question.schema), [id]);
  const decide = (verb: keyof typeof OUTCOMES, body: () => object) =>
    run(async () => {
      await api.post(`/v1/approvals/${id}/${verb}`, body());
      setOutcome(OUTCOMES[verb]);
      refreshApprovals();
      onDecided?.();
    });
  const answer = (event: Event) => {
    event.preventDefault();
    const form = new FormData(event.target as HTMLFormElement);
    if (entry) decide("answer", () => ({ answer: answerOf(entry, form) ?? null }));
  };
  const isCall = !question && !isPlan(approval);
  const wish = question ? "asks" : isCall ? "wants to run" : "proposes a plan";
  const refusal = question ? "Decline" : "Deny";
  const mayAct = may("approve") && !outcome;
  const deny = <Button onClick={once(() => setDenying(true))}>{refusal}…</Button>;
  return (
    <article
      class="card stack request"
      aria-label={`${agents.at(-1)} ${wish}${isCall ? ` ${tool}` : ""}`}
    >
      <div>
        <div class="row request-head">
          <p class="grow">
            <Chain agents={agents} /> {wish} {isCall && <code>{revealed(tool)}</code>}
            {question && tool !== "questionnaire" && (
              <span class="muted">
                through <code>{revealed(tool)}</code>
              </span>
            )}
          </p>
          {isCall && <TierBadge tier={approval.tier} />}
        </div>
        {children}
      </div>
      {!question && <Request of={approval} />}
      {question?.problem && <ErrorNote error={`That answer was not taken: ${question.problem}`} />}
      {question?.prompt && <p class="request-prose">{revealed(question.prompt)}</p>}
      {entry && (
        <form onSubmit={answer}>
          <fieldset class="stack" disabled={!mayAct}>
            <Fields entry={entry} />
            {mayAct && !isDenying && (
              <div class="row">
                <Button kind="primary" type="submit" busy={busy}>
                  Answer
                </Button>
                {deny}
              </div>
            )}
          </fieldset>
        </form>
      )}
      {mayAct && !question && rules.length > 0 && (
        <p class="muted small request-rules">
          For the rest of this run, “Always” allows
          {rules.map((rule) => (
            <code>{revealed(rule)}</code>
          ))}
        </p>
      )}
      <ErrorNote error={error} />
      {mayAct && isDenying && (
        <Denial
          verb={refusal}
          busy={busy}
          onBack={() => setDenying(false)}
          onDeny={(reason) => decide("deny", () => ({ reason }))}
        />
      )}
      {mayAct && !isDenying && !question && (
        <div class="row wrap">
          <Button
            kind="primary"
            icon={Check}
            busy={busy}
            onClick={once(() => decide("approve", () => ({})))}
          >
            Approve
          </Button>
          {rules.length > 0 && (
            <Button onClick={once(() => decide("approve", () => ({ always: true })))}>
              Always
            </Button>
          )}
          {deny}
        </div>
      )}
      {outcome && (
        <p role="status">
          <Badge tone={outcome === "Denied" ? "neutral" : "ok"}>{outcome}</Badge>
        </p>
      )}
      {!may("approve") && <p class="note">{NO_SCOPE}</p>}
    </article>
  );
}
