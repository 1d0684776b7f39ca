// An external agent's sign-in buttons. The chat shows them for the error code `sign-in-required`.

import { LogIn } from "lucide";
import { useEffect, useState } from "preact/hooks";
import { api } from "../api/client";
import { may } from "../shell/state";
import { Button, Spinner } from "../ui";
import { addressOf, type Trial } from "./store";
import { Outcome, type Trying, useTrial } from "./trial";

interface Props {
  agent: string;
  onSignedIn?: () => void;
}

export const testAgent = (agent: string) =>
  api.post<Trial>(`${addressOf("agents", agent)}/test`, {});

/** What a test of the agent found, with a button for each of its methods. */
export function SignInMethods({ agent, onSignedIn, test }: Props & { test: Trying }) {
  const signing = useTrial();
  const [chosen, setChosen] = useState("");
  const signIn = (method: string) =>
    signing.start(async () => {
      setChosen(method);
      const found = await api.post<Trial>(`${addressOf("agents", agent)}/sign-in`, { method });
      if (found.ok) onSignedIn?.();
      return found;
    });
  const methods = signing.outcome?.ok ? [] : (test.outcome?.items ?? []);
  return (
    <>
      <Outcome of={signing.outcome || signing.error ? signing : test} />
      {methods.length > 0 && (
        <div class="row wrap methods">
          {methods.map(({ id, description }) => (
            <Button
              key={id}
              icon={LogIn}
              busy={signing.busy && chosen === id}
              onClick={() => signIn(id)}
            >
              Sign in: {description || id}
            </Button>
          ))}
        </div>
      )}
      {signing.busy && (
        <p class="muted small" role="status">
          The agent may open a page on the machine that Ergo runs on.
        </p>
      )}
    </>
  );
}

export function SignIn(props: Props) {
  const test = useTrial();
  useEffect(() => {
    if (may("admin")) test.start(() => testAgent(props.agent));
  }, [props.agent]);
  if (!may("admin")) return <p class="note warn">Ask an admin to sign {props.agent} in.</p>;
  return (
    <div class="stack tight">
      {test.busy ? (
        <Spinner label="Asking how it signs in" />
      ) : (
        <SignInMethods {...props} test={test} />
      )}
    </div>
  );
}
