import { Bot, Brain, Cpu, Shield } from "lucide";
import type { ComponentChildren } from "preact";
import { useMemo, useState } from "preact/hooks";
import { agents, choices } from "../shell/state";
import { Confirm, Field, Icon, type Shape } from "../ui";
import { MODES } from "../ui/format";
import { keyOf, useChat } from "./context";

const KINDS = { agent: "Agents", graph: "Graphs", external: "External agents", model: "No tools" };
const OTHER_MODEL = "…";

interface PickerProps {
  label: string;
  icon: Shape;
  value: string;
  shown: string;
  onPick: (value: string) => void;
  children: ComponentChildren;
}

/** A native select, unseen over a label that is only as wide as the choice. */
function Picker({ label, icon, value, shown, onPick, children }: PickerProps) {
  return (
    <span class="picker" title={label}>
      <Icon of={icon} />
      <span class="clip" aria-hidden="true">
        {shown}
      </span>
      <select
        aria-label={label}
        value={value}
        onChange={(event) => onPick(event.currentTarget.value)}
      >
        {children}
      </select>
    </span>
  );
}

function OtherModel({ onPick, onClose }: { onPick: (model: string) => void; onClose: () => void }) {
  const [name, setName] = useState("");
  const hint = `As PROVIDER/ID. This server allows: ${choices.value?.modelPatterns.join(", ")}`;
  return (
    <Confirm
      title="Another model"
      verb="Use it"
      action={async () => onPick(name.trim())}
      onClose={onClose}
    >
      <Field label="Model name" hint={hint}>
        <input
          autofocus
          required
          value={name}
          onInput={(event) => setName(event.currentTarget.value)}
        />
      </Field>
    </Confirm>
  );
}

function targetOptions(): ComponentChildren {
  return Object.entries(KINDS).map(([kind, label]) => {
    const found = agents.value.filter((one) => one.kind === kind);
    const options = found.map((one) => <option value={keyOf(one)}>{one.name}</option>);
    return found.length > 0 && <optgroup label={label}>{options}</optgroup>;
  });
}

export function Pickers({ onMode }: { onMode: (mode: string) => void }) {
  const { draft, target } = useChat();
  const [isNaming, setNaming] = useState(false);
  const targets = useMemo(targetOptions, [agents.value]);
  if (!choices.value) return null;
  const { model: usual, models, modelPatterns, thinkingLevels, permissionModes } = choices.value;
  const { model, thinking, mode: picked } = draft.now.picks;
  const mode = permissionModes.includes(picked) ? picked : choices.value.permissionMode;
  return (
    <div class="row grow pickers">
      <Picker
        label="Agent"
        icon={Bot}
        value={target ? keyOf(target) : ""}
        shown={target?.name ?? ""}
        onPick={(key) => draft.pick({ target: key })}
      >
        {targets}
      </Picker>
      {target?.kind !== "external" && (
        <>
          <Picker
            label="Model"
            icon={Cpu}
            value={model}
            shown={(model || usual || "No model").replace(/^[^/]+\//, "")}
            onPick={(name) =>
              name === OTHER_MODEL ? setNaming(true) : draft.pick({ model: name })
            }
          >
            <option value="">Default ({usual ?? "none"})</option>
            {[...new Set([...models, model])].filter(Boolean).map((name) => (
              <option value={name}>{name}</option>
            ))}
            {modelPatterns.length > 0 && <option value={OTHER_MODEL}>Another model…</option>}
          </Picker>
          <Picker
            label="Thinking"
            icon={Brain}
            value={thinking}
            shown={thinking || "auto"}
            onPick={(level) => draft.pick({ thinking: level })}
          >
            <option value="">auto</option>
            {thinkingLevels.map((level) => (
              <option value={level}>{level}</option>
            ))}
          </Picker>
        </>
      )}
      {target?.kind !== "model" && (
        <Picker
          label="Permission mode"
          icon={Shield}
          value={mode}
          shown={MODES[mode] ?? mode}
          onPick={(next) => {
            draft.pick({ mode: next });
            onMode(next);
          }}
        >
          {permissionModes.map((one) => (
            <option value={one}>
              {MODES[one]} ({one})
            </option>
          ))}
        </Picker>
      )}
      {isNaming && (
        <OtherModel
          onPick={(name) => draft.pick({ model: name })}
          onClose={() => setNaming(false)}
        />
      )}
    </div>
  );
}
