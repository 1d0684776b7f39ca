// What the chat's place shows until there is a model.

import { Plug } from "lucide";
import { useLayoutEffect, useState } from "preact/hooks";
import { api } from "../api/client";
import { Chat } from "../chat";
import { agents, may, refreshChoices } from "../shell/state";
import { Button, Empty, ErrorNote, View } from "../ui";
import { Choice, Text } from "./fields";
import { Loaded } from "./loaded";
import { ListModels, ProviderAccess, ProviderPicker, useProviderForm } from "./provider-form";
import {
  addressOf,
  apply,
  type Overview,
  revise,
  saveDefaultModel,
  settings,
  type Trial,
} from "./store";
import { Outcome, useTrial } from "./trial";

function SetUp({ shown }: { shown: Overview }) {
  const state = useProviderForm(shown.providers.items[0]);
  const { form, draft, setForm } = state;
  const [trial, listing] = [useTrial(), useTrial()];
  const [model, setModel] = useState("");
  const [served, setServed] = useState<string[]>([]);
  useLayoutEffect(() => {
    setModel(draft.models[0] ?? "");
    setServed([]);
    listing.clear();
  }, [form.opened?.name]);
  const offer = (ids: string[]) => {
    setServed(ids);
    if (!ids.includes(model)) setModel(ids[0] ?? "");
  };
  const connect = async () => {
    const address = addressOf("providers", form.name);
    const id = model.trim();
    const found = await api.post<Trial>(`${address}/test`, { draft, model: id });
    if (!found.ok) return found;
    const models = [...new Set([id, ...(form.opened?.models ?? [])])];
    const saved = await revise(form.opened, (revision) =>
      api.put(address, { ...draft, models, revision }),
    );
    const name = form.name.trim().toLowerCase();
    // So that a second try, should the next step fail, changes this entry.
    setForm({ ...form, opened: saved.providers.items.find((one) => one.name === name) });
    settings.value = saved;
    await apply(saveDefaultModel(`${name}/${id}`, saved));
    return found;
  };
  const submit = (event: Event) => {
    event.preventDefault();
    trial.start(connect);
  };
  const field = { label: "Model", value: model, onChange: setModel };
  return (
    <form class="card stack settings-form" onSubmit={submit} onInput={trial.clear}>
      <ProviderPicker state={state} among={shown.providers.items} />
      <ProviderAccess state={state} shown={shown} brief />
      <div class="stack tight">
        {served.length > 0 ? (
          <Choice {...field} options={Object.fromEntries(served.map((id) => [id, id]))} />
        ) : (
          <Text {...field} required placeholder="Its ID on the server" />
        )}
        <ListModels state={state} trial={listing} onListed={offer} />
        {!listing.outcome?.ok && <Outcome of={listing} />}
      </div>
      <Outcome of={trial} />
      <Button kind="primary" type="submit" busy={trial.busy}>
        Test, save and start chatting
      </Button>
      <p class="muted small anywhere">
        The test is one small request. If it works, this is saved in{" "}
        <code>{shown.providers.file}</code>.
      </p>
    </form>
  );
}

export default function FirstRun() {
  const [skipped, setSkipped] = useState(false);
  if (skipped) return <Chat />;
  const hasOwnModel = agents.value.some((agent) => agent.kind === "external");
  return (
    <View title="Welcome">
      {may("admin") ? (
        <div class="stack first-run">
          <div>
            <h2>Connect a model</h2>
            <p class="muted">Paste a provider's key, or give your own server's address.</p>
          </div>
          <Loaded>
            {(shown) =>
              shown.providers.fault ? (
                <ErrorNote error={shown.providers.fault} />
              ) : (
                <SetUp shown={shown} />
              )
            }
          </Loaded>
          <p class="muted small">
            An <a href="/settings/agents">external agent</a> brings its own model.
          </p>
          {hasOwnModel && (
            <Button onClick={() => setSkipped(true)}>Chat with an external agent</Button>
          )}
        </div>
      ) : (
        <Empty icon={Plug} title="This server has no model yet">
          <div class="stack">
            <p>Ask an admin to set one up.</p>
            <Button onClick={refreshChoices}>Look again</Button>
          </div>
        </Empty>
      )}
    </View>
  );
}
