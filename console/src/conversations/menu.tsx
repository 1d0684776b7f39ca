import { Download, Ellipsis, Pencil, Trash2 } from "lucide";
import { useState } from "preact/hooks";
import { api } from "../api/client";
import type { Session } from "../api/types";
import { forgetDrafts } from "../chat/draft";
import { download } from "../chat/media";
import { navigate } from "../shell/router";
import { may } from "../shell/state";
import { Button, Confirm, Field, IconButton, type Shape } from "../ui";
import { refreshSessions, rename, titleOf } from "./state";

interface Props {
  session: Session;
  onClose: () => void;
}

function Rename({ session, onClose }: Props) {
  const [name, setName] = useState(titleOf(session));
  return (
    <Confirm title="Rename" verb="Rename" action={() => rename(session.id, name)} onClose={onClose}>
      <Field label="Name">
        <input
          autofocus
          value={name}
          onFocus={(event) => event.currentTarget.select()}
          onInput={(event) => setName(event.currentTarget.value)}
        />
      </Field>
    </Confirm>
  );
}

function Export({ session: { id }, onClose }: Props) {
  const [format, setFormat] = useState("markdown");
  const name = `session-${id}.${format === "markdown" ? "md" : format}`;
  const save = () => download(`/v1/sessions/${id}/export?format=${format}`, name);
  return (
    <Confirm title="Export" verb="Download" action={save} onClose={onClose}>
      <Field label="Format">
        <select autofocus value={format} onChange={(event) => setFormat(event.currentTarget.value)}>
          <option value="markdown">Markdown</option>
          <option value="html">A web page</option>
          <option value="jsonl">JSONL, with every branch</option>
        </select>
      </Field>
    </Confirm>
  );
}

function Delete({ session, onClose }: Props) {
  const remove = async () => {
    await api.delete(`/v1/sessions/${session.id}`);
    forgetDrafts(session.id);
    refreshSessions();
    navigate("/", { replace: true });
  };
  return (
    <Confirm
      danger
      title="Delete this conversation?"
      verb="Delete"
      action={remove}
      onClose={onClose}
    >
      <p>
        “{titleOf(session)}” and all its branches are deleted for good. The workspace's files stay.
      </p>
    </Confirm>
  );
}

const DIALOGS = { Rename, Export, Delete };

export function SessionMenu({ session }: { session: Session }) {
  const [chosen, setChosen] = useState<keyof typeof DIALOGS>();
  const Chosen = chosen && DIALOGS[chosen];
  const choose = (name: keyof typeof DIALOGS) => {
    document.getElementById("session-menu")?.hidePopover();
    setChosen(name);
  };
  const item = (name: keyof typeof DIALOGS, icon: Shape) => (
    <Button kind="quiet" icon={icon} onClick={() => choose(name)}>
      {name}
    </Button>
  );
  return (
    <>
      <IconButton icon={Ellipsis} label="Conversation menu" popovertarget="session-menu" />
      <div id="session-menu" class="menu" popover="auto">
        {may("run") && item("Rename", Pencil)}
        {item("Export", Download)}
        {may("run") && item("Delete", Trash2)}
      </div>
      {Chosen && <Chosen session={session} onClose={() => setChosen(undefined)} />}
    </>
  );
}
