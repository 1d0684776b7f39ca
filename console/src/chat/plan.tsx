import { ListTodo } from "lucide";
import type { Transcript } from "../transcript/model";
import { StatusIcon } from "../tree/status";
import { Badge, Icon } from "../ui";
import { Fold } from "./fold";

/** The agent's todo list or plan, as it stands. */
export function Plan({ transcript }: { transcript: Transcript }) {
  const { plan } = transcript.watch();
  if (!plan.length) return null;
  const left = plan.filter((step) => step.status !== "completed");
  const next = left.find((step) => step.status === "in_progress") ?? left[0];
  const summary = (
    <>
      <Icon of={ListTodo} />
      <span class="tool">{`Plan: ${plan.length - left.length} of ${plan.length} done`}</span>
      <span class="grow clip">{next?.text}</span>
    </>
  );
  return (
    <Fold class="plan" summary={summary}>
      {() => (
        <ol class="plain" tabIndex={0} aria-label="Plan">
          {plan.map(({ text, status, priority }) => (
            <li class="row">
              <StatusIcon status={status} />
              <span class={status === "completed" ? "grow muted" : "grow"}>{text}</span>
              {priority && (
                <Badge tone={priority === "high" ? "warn" : "neutral"}>{priority}</Badge>
              )}
            </li>
          ))}
        </ol>
      )}
    </Fold>
  );
}
