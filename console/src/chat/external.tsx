// What only an external agent has: its own sign-in, and a session of its own to go back to.

import { History, LogIn } from "lucide";
import { useState } from "preact/hooks";
import type { Page } from "../api/client";
import { useGet } from "../api/hooks";
import type { Session } from "../api/types";
import { lazy } from "../shell/lazy";
import { Button, Icon } from "../ui";

const SignIn = lazy(async () => (await import("../settings/sign-in")).SignIn);

/** Finding its ways to sign in starts its program, so that waits for a click. */
export function ExternalSignIn({ agent }: { agent: string }) {
  const [asked, setAsked] = useState("");
  if (asked === agent) return <SignIn agent={agent} />;
  return (
    <div>
      <Button icon={LogIn} onClick={() => setAsked(agent)}>
        Sign in to {agent}
      </Button>
    </div>
  );
}

/** The next prompt in that conversation takes up the agent's own session. */
export function ResumeLast({ agent }: { agent: string }) {
  const { data } = useGet<Page<Session>>("/v1/sessions?limit=200");
  const last = data?.items.find((session) => session.agent === agent);
  if (!last) return null;
  return (
    <a class="button" href={`/c/${last.id}`} title={last.name || last.title}>
      <Icon of={History} />
      Resume last session
    </a>
  );
}
