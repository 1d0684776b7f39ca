// A provider's fields, for Settings and for the first visit.

import { api } from "../api/client";
import { Button, Field } from "../ui";
import {
  Choice,
  linesOf,
  pairsOf,
  SecretField,
  secret,
  sent,
  sentPairs,
  Text,
  useForm,
} from "./fields";
import { addressOf, type Overview, type Provider, type Trial } from "./store";
import type { Trying } from "./trial";

const TITLES: Record<string, string> = {
  anthropic: "Anthropic",
  openai: "OpenAI",
  "openai-chat": "OpenAI (Chat Completions)",
  google: "Google Gemini",
  vertex: "Google Vertex AI",
  azure: "Azure OpenAI",
  bedrock: "Amazon Bedrock",
  openrouter: "OpenRouter",
  deepseek: "DeepSeek",
  xai: "xAI",
  moonshotai: "Moonshot AI",
  zai: "Z.ai",
  minimax: "MiniMax",
  "vercel-ai-gateway": "Vercel AI Gateway",
  nvidia: "NVIDIA",
  huggingface: "Hugging Face",
  lmstudio: "LM Studio",
  vllm: "vLLM",
  "llama.cpp": "llama.cpp",
};
const CUSTOM = "";

function valuesOf(provider?: Provider) {
  return {
    opened: provider,
    name: provider?.name ?? "",
    baseUrl: provider?.baseUrl ?? "",
    api: provider?.api || "openai-completions",
    apiKey: secret(Boolean(provider?.key)),
    headers: pairsOf(provider?.headers),
    models: provider?.models.join("\n") || (provider?.suggestedModel ?? ""),
  };
}

export function useProviderForm(initial?: Provider) {
  const state = useForm(valuesOf(initial));
  const { form } = state;
  const draft = {
    baseUrl: form.baseUrl,
    api: form.api,
    apiKey: sent(form.apiKey),
    headers: sentPairs(form.headers),
    models: linesOf(form.models),
  };
  return { ...state, draft };
}

export type ProviderForm = ReturnType<typeof useProviderForm>;

export function ProviderPicker({ state, among }: { state: ProviderForm; among: Provider[] }) {
  const group = (label: string, selfHosted: boolean) => (
    <optgroup label={label}>
      {among
        .filter((provider) => provider.selfHosted === selfHosted)
        .map(({ name }) => (
          <option key={name} value={name}>
            {TITLES[name] ?? name.charAt(0).toUpperCase() + name.slice(1)}
          </option>
        ))}
    </optgroup>
  );
  // One provider's key must not be carried over to the next.
  const pick = (name: string) => state.setForm(valuesOf(among.find((one) => one.name === name)));
  return (
    <Field label="Provider">
      <select
        autofocus
        value={state.form.opened?.name ?? CUSTOM}
        onChange={(event) => pick(event.currentTarget.value)}
      >
        {group("With an API key", false)}
        {group("A server that you run", true)}
        <option value={CUSTOM}>Another server…</option>
      </select>
    </Field>
  );
}

interface AccessProps {
  state: ProviderForm;
  shown: Overview;
  /** Leaves out what few need. */
  brief?: boolean;
}

export function ProviderAccess({ state: { form, bind }, shown, brief }: AccessProps) {
  const known = form.opened?.builtIn ? form.opened : undefined;
  const usual = known?.usualBaseUrl;
  const isHosted = Boolean(usual && !known?.selfHosted);
  const keyHint = known?.keyVariable
    ? `Left empty, the server's ${known.keyVariable} is used.`
    : `${isHosted ? "" : "If the server needs one. "}It is stored on this server and never shown again.`;
  return (
    <>
      {!form.opened && (
        <Text label="Name" required hint="Its models are called NAME/ID." {...bind("name")} />
      )}
      {!(brief && isHosted && !form.opened?.baseUrl) && (
        <Text
          label="Base URL"
          required={!known}
          placeholder={usual || (known ? "" : "http://localhost:8000/v1")}
          hint={usual && "Leave it empty for the usual address."}
          {...bind("baseUrl")}
        />
      )}
      {!known && (
        <Choice
          label="Protocol"
          hint="Most servers speak openai-completions."
          options={Object.fromEntries(shown.protocols.map((name) => [name, name]))}
          {...bind("api")}
        />
      )}
      <SecretField
        label="API key"
        hint={form.apiKey.stored ? "Leave it empty to keep the saved one." : keyHint}
        commands
        removable
        plain={brief}
        {...bind("apiKey")}
      />
    </>
  );
}

interface ListProps {
  state: ProviderForm;
  trial: Trying;
  onListed?: (ids: string[]) => void;
}

export function ListModels({ state: { form, draft }, trial, onListed }: ListProps) {
  const list = async () => {
    if (!form.name.trim()) throw new Error("Give the provider a name first.");
    const found = await api.post<Trial>(`${addressOf("providers", form.name)}/models`, { draft });
    if (found.ok) onListed?.(found.items.map((item) => item.id));
    return found;
  };
  return (
    <div>
      <Button small busy={trial.busy} onClick={() => trial.start(list)}>
        List the server's models
      </Button>
    </div>
  );
}
