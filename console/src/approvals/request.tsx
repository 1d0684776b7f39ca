// All that an approver agrees to. Nothing here is rendered as Markdown, which leaves things out.

import { ChevronRight } from "lucide";
import type { Proposal, Tier } from "../api/types";
import { Badge, Diff, Exact, Icon, revealed, type Tone } from "../ui";

const TIERS: Record<Tier, [string, Tone]> = {
  read_only: ["Only reads", "neutral"],
  reversible: ["Changes files", "accent"],
  external: ["Reaches outside", "warn"],
  irreversible: ["May be irreversible", "danger"],
};

export function TierBadge({ tier }: { tier: Tier }) {
  const [label, tone] = TIERS[tier];
  return <Badge tone={tone}>{label}</Badge>;
}

export function Chain({ agents }: { agents: string[] }) {
  return (
    <span class="agent-chain">
      {agents.map((name, at) => (
        <>
          {at > 0 && <Icon of={ChevronRight} />}
          {at > 0 && <span class="unseen"> through </span>}
          <b>{name}</b>
        </>
      ))}
    </span>
  );
}

export function isPlan({ tool, arguments: given }: Proposal): boolean {
  return tool === "propose_plan" && typeof given.plan === "string" && Array.isArray(given.steps);
}

function Plan({ plan, steps }: { plan: string; steps: unknown[] }) {
  return (
    <>
      <p class="request-prose">{revealed(plan.trim())}</p>
      <ol>
        {steps.map((step) => (
          <li>{revealed(String(step))}</li>
        ))}
      </ol>
    </>
  );
}

/** A diff stands for the arguments only if it is whole. */
function argumentsShown({ tool, arguments: given, diff }: Proposal): [string, unknown][] {
  const isWhole = diff && !diff.trimEnd().split("\n").at(-1)?.startsWith("[");
  const isEdit = (tool === "write" || tool === "edit") && "path" in given;
  return isWhole && isEdit ? [["path", given.path]] : Object.entries(given);
}

export function Request({ of }: { of: Proposal }) {
  if (isPlan(of)) return <Plan {...(of.arguments as { plan: string; steps: unknown[] })} />;
  return (
    <>
      <p class="muted small">{revealed(of.reason.charAt(0).toUpperCase() + of.reason.slice(1))}.</p>
      <dl class="request-arguments">
        {argumentsShown(of).map(([name, value]) => (
          <>
            <dt>{revealed(name)}</dt>
            <dd>
              <Exact text={typeof value === "string" ? value : JSON.stringify(value, null, 2)} />
            </dd>
          </>
        ))}
      </dl>
      {of.diff && <Diff text={of.diff} />}
    </>
  );
}

/** The second click of a double click may land on the next card, which has moved up. */
export function once(work: () => unknown) {
  return (event: MouseEvent) => event.detail > 1 || work();
}
