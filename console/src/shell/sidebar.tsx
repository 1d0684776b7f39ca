import { Bot, Inbox, LogOut, Monitor, Moon, Settings, SquarePen, Sun, X } from "lucide";
import { useEffect, useRef } from "preact/hooks";
import { api, setToken } from "../api/client";
import { forgetDrafts } from "../chat/draft";
import { ConversationList } from "../conversations/list";
import { focusContent, Icon, IconButton, type Shape, usePoll } from "../ui";
import { navigate, path } from "./router";
import { drawerOpen, may, me, openApprovals, refreshApprovals } from "./state";
import { nextTheme, theme } from "./theme";

const THEME_ICONS = { system: Monitor, light: Sun, dark: Moon };

function Place(props: { to: string; icon: Shape; label: string; count?: number }) {
  const { to, icon, label, count } = props;
  const isHere = path.value === to || path.value.startsWith(`${to}/`);
  return (
    <a class="place" href={to} aria-current={isHere ? "page" : undefined}>
      <Icon of={icon} />
      {label}
      {count ? <span class="count">{count > 99 ? "99+" : count}</span> : null}
    </a>
  );
}

async function signOut() {
  // The browser forgets the token even if the server can't be told.
  await api.post("/v1/sign-out").catch(() => {});
  forgetDrafts();
  setToken(null);
}

function closeDrawer() {
  drawerOpen.value = false;
}

/** Or the way to a view would lead through every conversation's link. */
function enterView() {
  closeDrawer();
  requestAnimationFrame(focusContent);
}

function onShortcut(event: KeyboardEvent) {
  const command = event.ctrlKey || event.metaKey;
  if (event.key === "Escape") closeDrawer();
  if (command && event.shiftKey && event.key.toLowerCase() === "o") {
    navigate("/");
    enterView();
  } else if (command && event.key === "k") {
    drawerOpen.value = !document.getElementById("search")?.checkVisibility();
    requestAnimationFrame(() => document.getElementById("search")?.focus());
  } else return;
  event.preventDefault();
}

export function Sidebar() {
  const nav = useRef<HTMLElement>(null);
  const isOpen = drawerOpen.value;
  usePoll(refreshApprovals, 5000);
  useEffect(() => {
    const wide = matchMedia("(width > 800px)");
    const onClick = (event: Event) => (event.target as Element).closest("a") && enterView();
    const stop = new AbortController();
    nav.current?.addEventListener("click", onClick);
    wide.addEventListener("change", closeDrawer, { signal: stop.signal });
    addEventListener("keydown", onShortcut, { signal: stop.signal });
    return () => stop.abort();
  }, []);
  useEffect(() => {
    if (!isOpen) return;
    if (!nav.current?.contains(document.activeElement)) nav.current?.querySelector("a")?.focus();
    return () => {
      if (document.activeElement?.closest("main")) return;
      document.querySelector<HTMLElement>(".menu-button")?.focus();
    };
  }, [isOpen]);
  return (
    <nav ref={nav} class={isOpen ? "sidebar open" : "sidebar"} aria-label="Main">
      <button type="button" class="button skip" onClick={focusContent}>
        Skip to the content
      </button>
      <div class="scrim" aria-hidden="true" onClick={closeDrawer} />
      <div class="brand">
        <img src="/assets/icon.svg" alt="" width="24" height="24" />
        <span class="grow">Ergo</span>
        <IconButton class="phone-only" icon={X} label="Close the menu" onClick={closeDrawer} />
      </div>
      <Place to="/" icon={SquarePen} label="New chat" />
      <Place to="/approvals" icon={Inbox} label="Approvals" count={openApprovals.value} />
      <Place to="/agents" icon={Bot} label="Agents" />
      {may("admin") && <Place to="/settings" icon={Settings} label="Settings" />}
      <ConversationList />
      <div class="account">
        <span class="grow clip muted">{me.value?.caller}</span>
        <IconButton
          icon={THEME_ICONS[theme.value]}
          label={`Theme: ${theme.value}`}
          onClick={nextTheme}
        />
        <IconButton icon={LogOut} label="Sign out" onClick={signOut} />
      </div>
    </nav>
  );
}
