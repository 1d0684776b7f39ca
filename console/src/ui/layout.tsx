import { CircleAlert, LoaderCircle, Menu } from "lucide";
import { type ComponentChildren, cloneElement, type VNode } from "preact";
import { useId } from "preact/hooks";
import { useTitle } from "../shell/router";
import { drawerOpen } from "../shell/state";
import { Button, Icon, IconButton, type Shape } from "./buttons";

interface ViewProps {
  title: string;
  /** Buttons beside the title. */
  actions?: ComponentChildren;
  /** The children lay themselves out, and do their own scrolling. */
  bare?: boolean;
  children?: ComponentChildren;
}

/** The frame of every page: the h1, the phone's menu button, and a column that scrolls. */
export function View({ title, actions, bare, children }: ViewProps) {
  useTitle(title);
  const open = () => {
    drawerOpen.value = true;
  };
  return (
    <>
      <header class="view-head">
        <IconButton class="phone-only menu-button" icon={Menu} label="Menu" onClick={open} />
        <h1 class="grow clip">{title}</h1>
        {actions}
      </header>
      {bare ? (
        children
      ) : (
        <div class="view-body" tabIndex={0}>
          <div class="column stack">{children}</div>
        </div>
      )}
    </>
  );
}

/** A label and a hint for its one child: an input, a select or a textarea. */
export function Field(props: { label: string; hint?: ComponentChildren; children: VNode }) {
  const id = useId();
  const hintId = props.hint ? `${id}-hint` : undefined;
  return (
    <div class="field">
      <label for={id}>{props.label}</label>
      {cloneElement(props.children, { id, "aria-describedby": hintId })}
      {props.hint && <small id={hintId}>{props.hint}</small>}
    </div>
  );
}

/** Nothing, if there is no error. */
export function ErrorNote({ error, retry }: { error: unknown; retry?: () => void }) {
  if (!error) return null;
  const message = error instanceof Error ? error.message : String(error);
  return (
    <div class="note danger" role="alert">
      <Icon of={CircleAlert} />
      <span class="grow">
        {message.split(/`([^`\n]+)`/).map((piece, at) => (at % 2 ? <code>{piece}</code> : piece))}
      </span>
      {retry && (
        <Button small onClick={retry}>
          Try again
        </Button>
      )}
    </div>
  );
}

export function Spinner({ label = "Loading" }: { label?: string }) {
  return (
    <span class="spinner" role="status" aria-label={label}>
      <Icon of={LoaderCircle} class="spin" />
    </span>
  );
}

export function Empty(props: { icon?: Shape; title: string; children?: ComponentChildren }) {
  return (
    <div class="empty">
      {props.icon && <Icon of={props.icon} />}
      <h2>{props.title}</h2>
      {props.children && <div class="muted">{props.children}</div>}
    </div>
  );
}

export type Tone = "neutral" | "accent" | "ok" | "warn" | "danger";

export function Badge({ tone, children }: { tone?: Tone; children: ComponentChildren }) {
  return <span class={`badge ${tone ?? "neutral"}`}>{children}</span>;
}
