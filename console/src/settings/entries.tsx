// What the three kinds of entry share: the list, the card, and the dialog that edits one.

import { Lock, Plus, Trash2 } from "lucide";
import type { ComponentChildren } from "preact";
import { useRef, useState } from "preact/hooks";
import { ApiError, api } from "../api/client";
import { useAction } from "../api/hooks";
import { Button, Confirm, Dialog, ErrorNote, Icon, IconButton } from "../ui";
import { addressOf, apply, type Item, type Kind, type Listing, revise, type Trial } from "./store";
import { Outcome, useTrial } from "./trial";

interface EntriesProps {
  title: string;
  about: string;
  listing: Listing<Item>;
  /** The label of the button that adds one. */
  adding: string;
  onAdd?: () => void;
  children: ComponentChildren[];
}

export function Entries({ title, about, listing, adding, onAdd, children }: EntriesProps) {
  return (
    <section class="stack">
      <div class="row wrap section-head">
        <div class="grow">
          <h2>{title}</h2>
          <p class="muted small">{about}</p>
        </div>
        {onAdd && !listing.fault && (
          <Button kind="primary" icon={Plus} onClick={onAdd}>
            {adding}
          </Button>
        )}
      </div>
      <ErrorNote error={listing.fault} />
      {children.length > 0 && <ul class="plain stack tight">{children}</ul>}
      {children.length === 0 && !listing.fault && <p class="card muted none">None yet.</p>}
      <p class="muted small anywhere">
        Kept in <code>{listing.file}</code>, which the command line also reads.
      </p>
    </section>
  );
}

interface CardProps {
  kind: Kind;
  item: Item;
  summary: string;
  badges?: ComponentChildren;
  actions?: ComponentChildren;
  onEdit: () => void;
  children?: ComponentChildren;
}

export function Card({ kind, item, summary, badges, actions, onEdit, children }: CardProps) {
  const [removing, setRemoving] = useState(false);
  const remove = () =>
    apply(
      revise(item, (revision) => api.delete(`${addressOf(kind, item.name)}?revision=${revision}`)),
    );
  return (
    <li class="card stack tight" aria-label={item.name}>
      <div class="row wrap section-head">
        <div class="grow">
          <div class="row wrap">
            <h3>{item.name}</h3>
            {badges}
          </div>
          <code class="muted anywhere">{summary}</code>
        </div>
        <div class="row">
          {actions}
          {!item.locked && (
            <Button small id={`edit-${encodeURIComponent(item.name)}`} onClick={onEdit}>
              Edit
            </Button>
          )}
          {!item.locked && item.revision && (
            <IconButton small icon={Trash2} label="Remove" onClick={() => setRemoving(true)} />
          )}
        </div>
      </div>
      {item.locked && (
        <p class="muted small anywhere">
          <Icon of={Lock} /> Read-only here. {item.locked} From <code>{item.source}</code>
        </p>
      )}
      {item.fault && <p class="note warn">{item.fault}</p>}
      {children}
      {removing && (
        <Confirm
          danger
          title={`Remove ${item.name}?`}
          verb="Remove"
          action={remove}
          onClose={() => setRemoving(false)}
        >
          <p>Its saved secrets go with it, also for the command line. Runs under way keep it.</p>
        </Confirm>
      )}
    </li>
  );
}

interface EditorProps {
  title: string;
  kind: Kind;
  name: string;
  /** The entry as it was when the form opened, and as it is now. */
  opened?: Item;
  current?: Item;
  draft: object;
  /** More for the test's request. */
  testing?: object;
  onClose: () => void;
  children: ComponentChildren;
}

export function Editor(props: EditorProps) {
  const { title, kind, name, opened, current, draft, testing, onClose, children } = props;
  const [saving, trial] = [useAction(), useTrial()];
  const form = useRef<HTMLFormElement>(null);
  const address = addressOf(kind, name);
  const save = async (over?: Item) => {
    trial.clear();
    const send = () => revise(over, (revision) => api.put(address, { ...draft, revision }));
    if (await saving.run(() => apply(send()))) onClose();
  };
  const test = () => {
    if (!form.current?.reportValidity()) return;
    saving.run(async () => null); // its error is of an earlier draft
    trial.start(() => api.post<Trial>(`${address}/test`, { draft, ...testing }));
  };
  const submit = (event: Event) => {
    event.preventDefault();
    save(opened);
  };
  const isStale =
    saving.error instanceof ApiError &&
    ["changed-meanwhile", "restarted"].includes(saving.error.code);
  return (
    <Dialog title={title} onClose={onClose}>
      <form ref={form} class="stack settings-form" onSubmit={submit} onInput={trial.clear}>
        {children}
        <div class="stack tight editor-foot">
          <Outcome of={trial} listed />
          <ErrorNote error={saving.error} />
          {isStale && <Button onClick={() => save(current)}>Save over the other change</Button>}
          <div class="row">
            <Button busy={trial.busy} onClick={test}>
              Test
            </Button>
            <span class="grow" />
            <Button onClick={onClose}>Cancel</Button>
            <Button kind="primary" type="submit" busy={saving.busy}>
              Save
            </Button>
          </div>
        </div>
      </form>
    </Dialog>
  );
}
