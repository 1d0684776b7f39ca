import {
  Circle,
  CircleCheck,
  CircleDashed,
  CirclePause,
  CircleSlash,
  CircleX,
  Clock,
  LoaderCircle,
} from "lucide";
import { Icon, type Shape, type Tone } from "../ui";

const LOOKS: Record<string, [label: string, icon: Shape, tone: Tone]> = {
  pending: ["Not started", Circle, "neutral"],
  skipped: ["Not run", CircleDashed, "neutral"],
  queued: ["Queued", Clock, "neutral"],
  running: ["Running", LoaderCircle, "accent"],
  in_progress: ["In progress", LoaderCircle, "accent"],
  paused: ["Waiting", CirclePause, "warn"],
  throttled: ["Delayed", Clock, "warn"],
  stopped: ["Reached a limit", CirclePause, "warn"],
  completed: ["Done", CircleCheck, "ok"],
  failed: ["Failed", CircleX, "danger"],
  refused: ["Refused", CircleX, "danger"],
  withheld: ["Not run", CircleSlash, "warn"],
  cancelled: ["Stopped", CircleSlash, "neutral"],
};

export function labelOf(status: string): string {
  return LOOKS[status]?.[0] ?? status;
}

/** Of a run, an agent, a call or a plan's step. */
export function StatusIcon({ status }: { status: string }) {
  const [label, icon, tone] = LOOKS[status] ?? [status, Circle, "neutral"];
  return (
    <span class={`status ${tone}`} role="img" aria-label={label} title={label}>
      <Icon of={icon} class={icon === LoaderCircle ? "spin" : ""} />
    </span>
  );
}
