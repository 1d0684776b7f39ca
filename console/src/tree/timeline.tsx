import { useEffect, useState } from "preact/hooks";
import type { Thread, Turn } from "../transcript/model";
import { sum, tokensOf } from "../transcript/spend";
import { duration, spent } from "../ui/format";
import { labelOf, StatusIcon } from "./status";

interface Props {
  turn: Turn;
  onOpen: (thread: Thread) => void;
}

function useClock(isTicking: boolean): number {
  const [, setTick] = useState(0);
  useEffect(() => {
    const timer = isTicking ? setInterval(() => setTick(Date.now()), 500) : undefined;
    return () => clearInterval(timer);
  }, [isTicking]);
  return Date.now();
}

function Branch({ thread, end, ...props }: Props & { thread: Thread; end: number }) {
  const { agent, step, status, start, task, tokens, cost, children } = thread;
  const span = Math.max(1, end - props.turn.main.start);
  const took = (thread.end ?? end) - start;
  const bar = {
    marginLeft: `${Math.min(98, (100 * (start - props.turn.main.start)) / span)}%`,
    width: `${Math.max(2, (100 * took) / span)}%`,
  };
  return (
    <li>
      <button type="button" class="branch" onClick={() => props.onOpen(thread)}>
        <span class="row">
          <StatusIcon status={status} />
          <span class="grow clip">
            <strong>{step ?? agent}</strong> {step && <span class="muted">{agent}</span>}
          </span>
          <span class="muted small">{duration(took)}</span>
        </span>
        <span class="clip muted small">{task.slice(0, 200)}</span>
        <span class="row">
          <span class="grow muted small">{spent(tokens, cost)}</span>
          <span class="track">
            <span class={`bar ${status}`} style={bar} />
          </span>
        </span>
      </button>
      {children.length > 0 && (
        <ul class="plain">
          {children.map((child) => (
            <Branch key={child.key} {...props} thread={child} end={end} />
          ))}
        </ul>
      )}
    </li>
  );
}

/** The state of each node of a graph: that of its latest visit. */
export function GraphNodes({ turn, onOpen }: Props) {
  const { nodes, main, isActive } = turn.watch();
  const visits = Map.groupBy(main.children, (child) => child.step?.split("#")[0]);
  return (
    <ul class="plain row wrap" aria-label="Nodes of the graph">
      {nodes.map(({ name }) => {
        const made = visits.get(name) ?? [];
        const latest = made.at(-1)?.watch();
        const status = latest?.status ?? (isActive ? "pending" : "skipped");
        return (
          <li key={name}>
            <button
              type="button"
              class="chip node"
              disabled={!latest}
              onClick={() => latest && onOpen(latest)}
            >
              <StatusIcon status={status} />
              {name}
              {made.length > 1 && <span class="muted">×{made.length}</span>}
            </button>
          </li>
        );
      })}
    </ul>
  );
}

export function Timeline({ turn, onOpen }: Props) {
  const { main, result, nodes, isActive } = turn.watch();
  const threads = [...turn.threads.values()].map((thread) => thread.watch());
  const now = useClock(isActive);
  const end = main.end ?? now;
  const total = result
    ? spent(tokensOf(result.usage), result.cost)
    : spent(sum(threads.map((one) => one.tokens)), sum(threads.map((one) => one.cost)));
  return (
    <div class="stack">
      <p class="muted small">
        {[labelOf(main.status), duration(end - main.start), total].filter(Boolean).join(" · ")}
      </p>
      {nodes.length > 0 && <GraphNodes turn={turn} onOpen={onOpen} />}
      <ul class="plain tree" aria-label="Who delegated to whom">
        <Branch turn={turn} thread={main} end={end} onOpen={onOpen} />
      </ul>
    </div>
  );
}
