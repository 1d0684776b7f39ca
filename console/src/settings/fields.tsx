import { Plus, X } from "lucide";
import type { ComponentChildren } from "preact";
import { useId, useState } from "preact/hooks";
import { Button, Field, IconButton } from "../ui";
import { settings } from "./store";

const VERBATIM = { autocomplete: "off", autocapitalize: "off", spellcheck: false } as const;
const typed = (event: Event) => (event.currentTarget as HTMLInputElement).value;

export interface Bound<T> {
  value: T;
  onChange: (value: T) => void;
}

/** A form's values. `bind` gives a field its own. */
export function useForm<T extends object>(initial: T) {
  const [form, setForm] = useState(initial);
  const bind = <K extends keyof T>(key: K): Bound<T[K]> => ({
    value: form[key],
    onChange: (value) => setForm((last) => ({ ...last, [key]: value })),
  });
  return { form, bind, setForm };
}

interface TextProps extends Bound<string> {
  label: string;
  hint?: ComponentChildren;
  placeholder?: string;
  required?: boolean;
  autofocus?: boolean;
  pattern?: string;
  suggestions?: string[];
}

export function Text({ label, hint, onChange, suggestions, ...input }: TextProps) {
  const list = useId();
  return (
    <>
      <Field label={label} hint={hint}>
        <input
          {...VERBATIM}
          {...input}
          type="text"
          list={suggestions && list}
          onInput={(event) => onChange(typed(event))}
        />
      </Field>
      {suggestions && (
        <datalist id={list}>
          {suggestions.map((value) => (
            <option key={value} value={value} />
          ))}
        </datalist>
      )}
    </>
  );
}

export const linesOf = (text: string) => text.split("\n").filter((line) => line.trim());

export function Lines({ label, hint, value, onChange }: TextProps) {
  return (
    <Field label={label} hint={hint}>
      <textarea
        {...VERBATIM}
        rows={Math.min(value.split("\n").length + 1, 8)}
        value={value}
        onInput={(event) => onChange(typed(event))}
      />
    </Field>
  );
}

type Options = Record<string, string>;

const optionsOf = (options: Options) =>
  Object.entries(options).map(([value, label]) => (
    <option key={value} value={value}>
      {label}
    </option>
  ));

export function Choice({
  label,
  hint,
  value,
  onChange,
  options,
}: TextProps & { options: Options }) {
  return (
    <Field label={label} hint={hint}>
      <select value={value} onChange={(event) => onChange(typed(event))}>
        {optionsOf(options)}
      </select>
    </Field>
  );
}

export function Check({ label, value, onChange }: Bound<boolean> & { label: string }) {
  return (
    <label class="row">
      <input type="checkbox" checked={value} onChange={() => onChange(!value)} />
      {label}
    </label>
  );
}

export interface Secret {
  text: string;
  /** "text", "variable", "command", or "none" to remove the stored one. */
  from: string;
  stored: boolean;
}

export const secret = (stored = false): Secret => ({ text: "", from: "text", stored });

/** As the API takes it: null keeps what is stored. */
export function sent({ text, from, stored }: Secret) {
  if (from === "none") return "";
  if (!text) return stored ? null : "";
  return from === "text" ? text : { [from]: text };
}

const PLACEHOLDERS: Options = { variable: "VARIABLE_NAME", command: "A command that prints it" };

interface SecretProps extends Bound<Secret> {
  label: string;
  /** It may come from a command. */
  commands?: boolean;
  removable?: boolean;
  /** It can only be typed. */
  plain?: boolean;
}

function SecretInput(props: SecretProps & { id?: string; "aria-describedby"?: string }) {
  const { label, value, onChange, commands, removable, plain, ...labelled } = props;
  const local = settings.value?.local && !plain;
  const sources = {
    text: "Text",
    ...(local && { variable: "Variable" }),
    ...(local && commands && { command: "Command" }),
    ...(removable && value.stored && { none: "Remove" }),
  };
  const kept = value.stored && value.from !== "none" ? "Saved, and kept" : "";
  const input = {
    ...VERBATIM,
    ...labelled,
    "aria-label": labelled.id ? undefined : label,
    value: value.text,
    disabled: value.from === "none",
    placeholder: PLACEHOLDERS[value.from] ?? kept,
    onInput: (event: Event) => onChange({ ...value, text: typed(event) }),
  };
  return (
    <div class="row secret">
      {value.from === "text" ? <input type="password" {...input} /> : <input {...input} />}
      {Object.keys(sources).length > 1 && (
        <select
          aria-label={`Source of ${label}`}
          value={value.from}
          onChange={(event) => onChange({ ...value, from: typed(event) })}
        >
          {optionsOf(sources as Options)}
        </select>
      )}
    </div>
  );
}

export function SecretField({ hint, ...input }: SecretProps & { hint?: string }) {
  return (
    <Field label={input.label} hint={hint}>
      <SecretInput {...input} />
    </Field>
  );
}

export type Pair = Secret & { name: string };

export const pairsOf = (names: string[] = []) => names.map((name) => ({ name, ...secret(true) }));

export function sentPairs(pairs: Pair[]) {
  const filled = pairs.filter((pair) => pair.name.trim() || pair.text);
  return Object.fromEntries(filled.map((pair) => [pair.name.trim(), sent(pair)]));
}

/** Headers or variables. A stored one shows only its name. */
export function Pairs(props: Bound<Pair[]> & { label: string; noun: string; commands?: boolean }) {
  const { label, noun, value: pairs, onChange, commands } = props;
  const change = (at: number, part: Partial<Pair>) =>
    onChange(pairs.map((pair, place) => (place === at ? { ...pair, ...part } : pair)));
  return (
    <fieldset class="stack tight pairs">
      <legend>{label}</legend>
      {pairs.map((pair, at) => (
        <div class="pair">
          <input
            {...VERBATIM}
            aria-label={`Name of ${noun} ${at + 1}`}
            placeholder="Name"
            value={pair.name}
            required={Boolean(pair.text)}
            readOnly={pair.stored}
            onInput={(event) => change(at, { name: typed(event) })}
          />
          <SecretInput
            label={`Value of ${noun} ${at + 1}`}
            value={pair}
            commands={commands}
            onChange={(part) => change(at, part)}
          />
          <IconButton
            icon={X}
            label={`Remove ${noun} ${at + 1}`}
            onClick={() => onChange(pairs.filter((other) => other !== pair))}
          />
        </div>
      ))}
      <div>
        <Button small icon={Plus} onClick={() => onChange([...pairs, { name: "", ...secret() }])}>
          Add a {noun}
        </Button>
      </div>
    </fieldset>
  );
}
