// A question's JSON Schema as the fields of a form, and the answer that a filled form holds.

// biome-ignore lint/suspicious/noExplicitAny: a schema is any JSON
type Schema = Record<string, any>;

export interface Choice {
  value: unknown;
  label: string;
}

export interface Entry {
  /** Unique in its form. */
  id: string;
  name: string;
  label: string;
  hint?: string;
  required: boolean;
  /** What it takes beyond its choices. `several` is any number of them. */
  kind: "none" | "several" | "text" | "integer" | "number" | "lines" | "group" | "json";
  choices: Choice[];
  members: Entry[];
  schema: Schema;
}

export const OTHER = "other";
const DEEPEST = 4;
const YES_NO = [
  { value: true, label: "Yes" },
  { value: false, label: "No" },
];

function followed(part: unknown, whole: Schema): Schema {
  if (!part || typeof part !== "object") return {};
  const target = whole.$defs?.[String((part as Schema).$ref).replace(/.*\//, "")];
  return { ...target, ...part };
}

/** The value is what the agent gets, so a label never stands in for it. */
function choice(value: unknown, title?: unknown): Choice {
  const text = typeof value === "string" ? value : JSON.stringify(value);
  const adds = title && String(title).toLowerCase() !== text.toLowerCase();
  return { value, label: adds ? `${title} (${text})` : String(title || text) };
}

function waysOf(part: Schema, whole: Schema): { choices: Choice[]; open: Schema[] } {
  const listed = [part.anyOf, part.oneOf].find(Array.isArray) ?? [part];
  const choices: Choice[] = [];
  const open: Schema[] = [];
  for (const way of listed.map((one) => followed(one, whole))) {
    if ("const" in way) choices.push(choice(way.const, way.title));
    else if (Array.isArray(way.enum)) choices.push(...way.enum.map((value) => choice(value)));
    else if (way.type === "boolean") choices.push(...YES_NO);
    else if (way.type !== "null") open.push(way);
  }
  return { choices, open };
}

export function entryOf(
  whole: Schema,
  given: unknown = whole,
  id = "f",
  name = "",
  required = true,
): Entry {
  const part = followed(given, whole);
  const { choices, open } = waysOf(part, whole);
  const schema = { ...part, ...open[0] };
  const label = String((name && part.title) || part.description || name || "Your answer");
  const hint =
    part.description && part.description !== label ? String(part.description) : undefined;
  const entry: Entry = {
    id,
    name,
    label,
    hint,
    required,
    kind: "json",
    choices,
    members: [],
    schema,
  };
  if (open.length !== 1) return open.length ? entry : { ...entry, kind: "none" };
  const type = schema.type ?? (schema.properties ? "object" : "string");
  if (type === "string") return { ...entry, kind: "text" };
  if (type === "integer" || type === "number") return { ...entry, kind: type };
  if (choices.length) return entry;
  if (type === "array") {
    const items = waysOf(followed(schema.items, whole), whole);
    if (!items.open.length) return { ...entry, kind: "several", choices: items.choices };
    return items.open.every((way) => way.type === "string") ? { ...entry, kind: "lines" } : entry;
  }
  if (type !== "object" || !schema.properties || id.split(".").length > DEEPEST) return entry;
  const members = Object.entries(schema.properties).map(([key, inner], at) =>
    entryOf(whole, inner, `${id}.${at}`, key, required && Boolean(schema.required?.includes(key))),
  );
  return { ...entry, kind: "group", members };
}

function typed({ id, kind, label, required }: Entry, form: FormData): unknown {
  const text = String(form.get(`${id}-text`) ?? "");
  if (kind === "lines" && (text.trim() || required))
    return text.split(/\r?\n/).filter((line) => line.trim());
  if (!text.trim()) return undefined;
  if (kind === "text") return text;
  if (kind !== "json") return Number(text);
  try {
    return JSON.parse(text);
  } catch {
    throw new Error(`The answer to "${label}" is not JSON.`);
  }
}

/** Undefined if it was left empty. The server holds the answer to the whole schema. */
export function answerOf(entry: Entry, form: FormData): unknown {
  if (entry.kind === "group") {
    const pairs = entry.members.map((member) => [member.name, answerOf(member, form)]);
    const given = pairs.filter(([, value]) => value !== undefined);
    return given.length || entry.required ? Object.fromEntries(given) : undefined;
  }
  const picked = form.getAll(entry.id).filter((at) => at !== OTHER);
  const values = picked.map((at) => entry.choices[Number(at)]?.value);
  if (entry.kind === "several") return values.length || entry.required ? values : undefined;
  return values.length ? values[0] : typed(entry, form);
}
