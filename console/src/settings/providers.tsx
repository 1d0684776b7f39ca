import { useState } from "preact/hooks";
import { api } from "../api/client";
import { useAction } from "../api/hooks";
import { Badge, Button, ErrorNote } from "../ui";
import { Card, Editor, Entries } from "./entries";
import { Check, Lines, Pairs, Text } from "./fields";
import { ListModels, ProviderAccess, ProviderPicker, useProviderForm } from "./provider-form";
import {
  addressOf,
  apply,
  type Overview,
  type Provider,
  saveDefaultModel,
  type Trial,
} from "./store";
import { Outcome, useTrial } from "./trial";

const KEYS = { text: "Key saved", variable: "Key from a variable", command: "Key from a command" };

const idsOf = ({ models, suggestedModel }: Provider) =>
  models.length || !suggestedModel ? models : [suggestedModel];

function DefaultModel({ shown }: { shown: Overview }) {
  const { inUse, saved, locked } = shown.defaultModel;
  const [typed, setTyped] = useState<string | null>(null);
  const { busy, error, run } = useAction();
  const offered = shown.providers.items
    .filter((provider) => provider.source)
    .flatMap((provider) => idsOf(provider).map((id) => `${provider.name}/${id}`));
  const submit = async (event: Event) => {
    event.preventDefault();
    if (await run(() => apply(saveDefaultModel(typed ?? saved, shown)))) setTyped(null);
  };
  return (
    <form class="card stack tight" onSubmit={submit}>
      {locked ? (
        <h2>Default model</h2>
      ) : (
        <div class="row default-model">
          <Text
            label="Default model"
            placeholder="PROVIDER/ID"
            suggestions={offered}
            value={typed ?? saved}
            onChange={setTyped}
          />
          <Button type="submit" busy={busy}>
            Set
          </Button>
        </div>
      )}
      <p class="muted small anywhere" role="status">
        {inUse ? `New runs use ${inUse}.` : "No model is set up yet."} {locked}
      </p>
      <ErrorNote error={error} />
    </form>
  );
}

function ProviderCard({ provider, onEdit }: { provider: Provider; onEdit: () => void }) {
  const trial = useTrial();
  const { key, keyVariable } = provider;
  const ids = idsOf(provider);
  const test = () =>
    api.post<Trial>(`${addressOf("providers", provider.name)}/test`, { model: ids[0] });
  return (
    <Card
      kind="providers"
      item={provider}
      summary={provider.baseUrl || provider.usualBaseUrl}
      badges={(key || keyVariable) && <Badge>{key ? KEYS[key] : `Key from ${keyVariable}`}</Badge>}
      actions={
        ids.length > 0 && (
          <Button small busy={trial.busy} onClick={() => trial.start(test)}>
            Test
          </Button>
        )
      }
      onEdit={onEdit}
    >
      {ids.length > 0 && <p class="small clip">Models: {ids.join(", ")}</p>}
      <Outcome of={trial} />
    </Card>
  );
}

function ProviderEditor(props: { shown: Overview; provider?: Provider; onClose: () => void }) {
  const { shown, provider, onClose } = props;
  const unused = shown.providers.items.filter((one) => !one.source);
  const state = useProviderForm(provider ?? unused[0]);
  const { form, bind, draft } = state;
  const listing = useTrial();
  const toggle = (id: string, on: boolean) => {
    const others = draft.models.filter((other) => other !== id);
    bind("models").onChange((on ? [...others, id] : others).join("\n"));
  };
  return (
    <Editor
      title={provider ? `Edit ${provider.name}` : "Add a provider"}
      kind="providers"
      name={form.name}
      opened={form.opened}
      current={shown.providers.items.find((one) => one.name === form.name)}
      draft={draft}
      testing={{ model: draft.models[0] ?? "" }}
      onClose={onClose}
    >
      {!provider && <ProviderPicker state={state} among={unused} />}
      <ProviderAccess state={state} shown={shown} />
      <Lines label="Models" hint="One ID on each line. Test asks the first." {...bind("models")} />
      <ListModels state={state} trial={listing} />
      {listing.outcome?.ok ? (
        <div class="found">
          {listing.outcome.items.map(({ id }) => (
            <Check
              key={id}
              label={id}
              value={draft.models.includes(id)}
              onChange={(on) => toggle(id, on)}
            />
          ))}
        </div>
      ) : (
        <Outcome of={listing} />
      )}
      <Pairs label="Headers" noun="header" commands {...bind("headers")} />
    </Editor>
  );
}

export function Providers({ shown }: { shown: Overview }) {
  const [editing, setEditing] = useState<{ provider?: Provider } | null>(null);
  const used = shown.providers.items.filter((provider) => provider.source);
  return (
    <>
      <DefaultModel shown={shown} />
      <Entries
        title="Providers"
        about="The services and servers that models come from."
        listing={shown.providers}
        adding="Add a provider"
        onAdd={() => setEditing({})}
      >
        {used.map((provider) => (
          <ProviderCard
            key={`${provider.name} ${provider.revision}`}
            provider={provider}
            onEdit={() => setEditing({ provider })}
          />
        ))}
      </Entries>
      {editing && <ProviderEditor shown={shown} {...editing} onClose={() => setEditing(null)} />}
    </>
  );
}
