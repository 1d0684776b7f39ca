import { useState } from "preact/hooks";
import { api, refusal, setToken } from "../api/client";
import { useAction } from "../api/hooks";
import { Button, ErrorNote, Field } from "../ui";
import { useTitle } from "./router";

/** Trades the code of a one-time link for a token, once it is out of the address and history. */
export async function redeemLink(): Promise<void> {
  const code = new URLSearchParams(location.hash.slice(1)).get("sign-in");
  if (!code) return;
  history.replaceState(null, "", location.pathname);
  setToken((await api.post<{ token: string }>("/v1/sign-in", { code }, { token: "" })).token);
}

export function SignInPage() {
  const [pasted, setPasted] = useState("");
  const action = useAction();
  useTitle("Sign in");
  const submit = (event: Event) => {
    event.preventDefault();
    const token = pasted.trim();
    action.run(async () => {
      if (!/^[!-~]+$/.test(token)) throw new Error("That is not a token. Paste it again.");
      await api.get("/v1/me", { token });
      setToken(token);
    });
  };
  return (
    <main class="entrance">
      <form class="card stack" onSubmit={submit}>
        <img src="/assets/icon.svg" alt="" width="40" height="40" />
        <h1>Sign in to Ergo</h1>
        <p class="muted">
          Open the link that <code>ergo serve --open</code> prints, or paste a token.
        </p>
        <Field label="Token">
          <input
            type="password"
            autocomplete="off"
            autofocus
            required
            value={pasted}
            onInput={(event) => setPasted(event.currentTarget.value)}
          />
        </Field>
        <ErrorNote error={action.error ?? refusal.value} />
        <Button kind="primary" type="submit" busy={action.busy}>
          Sign in
        </Button>
      </form>
    </main>
  );
}
