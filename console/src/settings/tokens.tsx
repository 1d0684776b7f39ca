import { Plus } from "lucide";
import { useEffect, useState } from "preact/hooks";
import { allPages, api } from "../api/client";
import { useAction } from "../api/hooks";
import { me } from "../shell/state";
import { Badge, Button, Confirm, CopyButton, Dialog, ErrorNote, Spinner } from "../ui";
import { Check, Choice, Text, useForm } from "./fields";

interface Token {
  name: string;
  caller: string;
  scopes: string[];
  status: "active" | "expired" | "revoked";
  createdAt: string;
  expiresAt: string | null;
  /** Only when it is new. */
  token?: string;
}

const SCOPES = {
  run: "run: start and steer runs",
  approve: "approve: answer approvals and questions",
  admin: "admin: everything, for every caller",
};
const LIFETIMES = { 7: "7 days", 30: "30 days", 90: "90 days", 365: "A year", never: "Never" };
const day = (time: string) => new Date(time).toLocaleDateString(undefined, { dateStyle: "medium" });

function NewToken(props: { onIssued: (token: Token) => void; onClose: () => void }) {
  const { form, bind } = useForm({ name: "", caller: "", scopes: ["run"], days: "90" });
  const create = async () => {
    const { name, caller, scopes, days } = form;
    const expiresIn = Number(days) * 86_400 || null;
    props.onIssued(
      await api.post("/v1/tokens", { name, caller: caller || null, scopes, expiresIn }),
    );
  };
  const grant = (scope: string, on: boolean) =>
    bind("scopes").onChange(on ? [...form.scopes, scope] : form.scopes.filter((s) => s !== scope));
  return (
    <Confirm title="Create a token" verb="Create" action={create} onClose={props.onClose}>
      <Text
        label="Name"
        hint="Lower-case letters, digits, - and _."
        required
        autofocus
        {...bind("name")}
      />
      <Text
        label="Caller"
        placeholder="The same as its name"
        hint="Tokens of one caller share its conversations and workspaces."
        {...bind("caller")}
      />
      <fieldset class="stack tight pairs">
        <legend>Scopes</legend>
        {Object.entries(SCOPES).map(([scope, label]) => (
          <Check
            key={scope}
            label={label}
            value={form.scopes.includes(scope)}
            onChange={(on) => grant(scope, on)}
          />
        ))}
      </fieldset>
      <Choice label="Expires after" options={LIFETIMES} {...bind("days")} />
    </Confirm>
  );
}

export function Tokens() {
  const [tokens, setTokens] = useState<Token[] | null>(null);
  const [creating, setCreating] = useState(false);
  const [issued, setIssued] = useState<Token | null>(null);
  const [revoking, setRevoking] = useState("");
  const { error, run } = useAction();
  const list = () => run(async () => setTokens(await allPages<Token>("/v1/tokens")));
  useEffect(() => void list(), [issued]);
  const ended = (token: Token) => Number(token.status !== "active");
  return (
    <section class="stack">
      <div class="row wrap section-head">
        <div class="grow">
          <h2>API tokens</h2>
          <p class="muted small">
            For other people and programs. Each browser that signs in has one too.
          </p>
        </div>
        <Button kind="primary" icon={Plus} onClick={() => setCreating(true)}>
          Create a token
        </Button>
      </div>
      <ErrorNote error={error} retry={list} />
      {!tokens && !error && <Spinner />}
      {tokens?.length === 0 && <p class="card muted none">None yet.</p>}
      <ul class="plain stack tight">
        {[...(tokens ?? [])]
          .sort((one, other) => ended(one) - ended(other))
          .map(({ name, caller, scopes, status, createdAt, expiresAt }) => (
            <li key={name} class="card row" aria-label={name}>
              <div class="grow">
                <div class="row wrap">
                  <h3 class="anywhere">{name}</h3>
                  <Badge tone={status === "active" ? "ok" : "neutral"}>{status}</Badge>
                  {name === me.value?.token && <Badge tone="accent">This browser</Badge>}
                </div>
                <p class="muted small">
                  Caller {caller} · {scopes.join(", ")} · created {day(createdAt)}
                  {expiresAt && status === "active" && ` · expires ${day(expiresAt)}`}
                </p>
              </div>
              {status === "active" && (
                <Button small onClick={() => setRevoking(name)}>
                  Revoke
                </Button>
              )}
            </li>
          ))}
      </ul>
      {creating && <NewToken onIssued={setIssued} onClose={() => setCreating(false)} />}
      {issued?.token && !creating && (
        <Dialog title={`The token ${issued.name}`} onClose={() => setIssued(null)}>
          <p>Copy it now. It can't be shown again.</p>
          <div class="row">
            <code class="exact grow">{issued.token}</code>
            <CopyButton text={issued.token} />
          </div>
        </Dialog>
      )}
      {revoking && (
        <Confirm
          danger
          title={`Revoke ${revoking}?`}
          verb="Revoke"
          action={() => api.post(`/v1/tokens/${revoking}/revoke`).then(list)}
          onClose={() => setRevoking("")}
        >
          <p>Whoever uses it is locked out, and this can't be undone. Its runs go on.</p>
        </Confirm>
      )}
    </section>
  );
}
