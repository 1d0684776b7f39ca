import { useRef } from "preact/hooks";
import { Field, revealed } from "../ui";
import { type Entry, OTHER } from "./fields";

const HINTS: Partial<Record<Entry["kind"], string>> = {
  lines: "One on each line.",
  json: "As JSON.",
};

function labelOf({ label, required }: Entry): string {
  return required ? label : `${label} (optional)`;
}

function control({ id, kind, schema, choices, required }: Entry, more: object = {}) {
  const shared = { name: `${id}-text`, required: required && !choices.length, ...more };
  const given = choices.length ? undefined : (schema.default ?? undefined);
  if (kind === "lines") {
    const lines = Array.isArray(given) ? given.join("\n") : "";
    return <textarea {...shared} rows={3} required={schema.minItems > 0} defaultValue={lines} />;
  }
  if (kind === "json")
    return <textarea {...shared} rows={3} defaultValue={JSON.stringify(given)} />;
  if (kind === "text")
    return <input {...shared} type="text" autocomplete="off" defaultValue={given} />;
  const limits = { min: schema.minimum, max: schema.maximum, step: kind === "integer" ? 1 : "any" };
  return <input {...shared} {...limits} type="number" defaultValue={given} />;
}

function Choices({ entry }: { entry: Entry }) {
  const other = useRef<HTMLInputElement>(null);
  const { id, kind, choices, required, schema } = entry;
  const isSeveral = kind === "several";
  const pickOther = () => other.current?.click();
  return (
    <fieldset class="question-choices">
      <legend>{revealed(labelOf(entry))}</legend>
      {entry.hint && <p class="muted small">{revealed(entry.hint)}</p>}
      {choices.map(({ value, label }, at) => (
        <label class="row">
          <input
            {...({ type: isSeveral ? "checkbox" : "radio" } as { type: "radio" })}
            name={id}
            value={at}
            required={required && !isSeveral}
            defaultChecked={[schema.default].flat().includes(value)}
          />
          <span>{revealed(label)}</span>
        </label>
      ))}
      {kind !== "none" && !isSeveral && (
        <div class="row">
          <input ref={other} type="radio" name={id} value={OTHER} aria-label="Another answer" />
          {control(entry, {
            "aria-label": `Another answer to: ${entry.label}`,
            placeholder: "Another answer",
            onInput: pickOther,
          })}
        </div>
      )}
    </fieldset>
  );
}

export function Fields({ entry }: { entry: Entry }) {
  if (entry.kind === "group") {
    const members = entry.members.map((member) => <Fields key={member.id} entry={member} />);
    if (!entry.name) return <>{members}</>;
    return (
      <fieldset class="question-group stack">
        <legend>{revealed(labelOf(entry))}</legend>
        {members}
      </fieldset>
    );
  }
  if (entry.choices.length) return <Choices entry={entry} />;
  return (
    <Field label={labelOf(entry)} hint={entry.hint ?? HINTS[entry.kind]}>
      {control(entry)}
    </Field>
  );
}
