import { useEffect, useErrorBoundary, useState } from "preact/hooks";
import { api, refusal, token } from "../api/client";
import { useAction } from "../api/hooks";
import type { Me } from "../api/types";
import { Chat } from "../chat";
import { askEarly } from "../transcript/feed";
import { Empty, ErrorNote, Spinner, View } from "../ui";
import { lazy } from "./lazy";
import { path, segments } from "./router";
import { Sidebar } from "./sidebar";
import { redeemLink, SignInPage } from "./sign-in";
import { choices, drawerOpen, me, refreshChoices } from "./state";

const Approvals = lazy(async () => (await import("../approvals")).default);
const Agents = lazy(async () => (await import("../agents")).default);
const Settings = lazy(async () => (await import("../settings")).default);
const FirstRun = lazy(async () => (await import("../settings/first-run")).default);

function Routed() {
  const [error] = useErrorBoundary(reportError);
  if (error) return <ErrorNote error={error} retry={() => location.reload()} />;
  const [section, ...rest] = segments();
  const tail = rest.join("/");
  // An agent that the address names may be an external one, which needs no model.
  if (!section) return choices.value?.model || location.search ? <Chat /> : <FirstRun />;
  if (section === "c" && tail) return <Chat key={tail} id={tail} />;
  if (section === "approvals") return <Approvals />;
  if (section === "agents") return <Agents name={tail} />;
  if (section === "settings") return <Settings section={tail} />;
  return (
    <View title="Not found">
      <Empty title="There is no such page" />
    </View>
  );
}

function SignedIn() {
  const { error, run } = useAction();
  const load = () =>
    run(async () => {
      [me.value] = await Promise.all([api.get<Me>("/v1/me"), refreshChoices()]);
    });
  useEffect(() => {
    const [section, id] = segments();
    if (section === "c" && id) askEarly(id);
    load();
    return () => {
      me.value = null;
    };
  }, []);
  if (!me.value) {
    return (
      <main class="entrance">{error ? <ErrorNote error={error} retry={load} /> : <Spinner />}</main>
    );
  }
  return (
    <div class="shell">
      <Sidebar />
      <main tabIndex={-1} inert={drawerOpen.value}>
        <Routed key={path.value.split("/")[1]} />
      </main>
    </div>
  );
}

export function App() {
  const [isReady, setReady] = useState(!location.hash);
  useEffect(() => {
    const redeem = () =>
      redeemLink()
        .catch((error) => {
          refusal.value = error;
        })
        .then(() => setReady(true));
    redeem();
    addEventListener("hashchange", redeem);
  }, []);
  if (!isReady) return null;
  return token.value ? <SignedIn key={token.value} /> : <SignInPage />;
}
