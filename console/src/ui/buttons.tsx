import { Check, Copy, type IconNode, LoaderCircle } from "lucide";
import { type ButtonHTMLAttributes, h } from "preact";
import { useState } from "preact/hooks";

/** Any icon of the `lucide` package. */
export type Shape = IconNode;

export function Icon({ of, class: more = "" }: { of: Shape; class?: string }) {
  return (
    <svg class={`icon ${more}`} viewBox="0 0 24 24" aria-hidden="true">
      {of.map(([tag, attributes]) => h(tag, attributes))}
    </svg>
  );
}

interface ButtonProps extends Omit<ButtonHTMLAttributes<HTMLButtonElement>, "class" | "icon"> {
  kind?: "primary" | "danger" | "quiet";
  icon?: Shape;
  small?: boolean;
  /** It keeps the focus, which a disabled button would lose. */
  busy?: boolean;
  class?: string;
}

export function Button({ kind, icon, small, busy, class: more, children, ...rest }: ButtonProps) {
  const classes = ["button", kind, small && "small", more].filter(Boolean).join(" ");
  return (
    <button type="button" class={classes} aria-busy={busy || undefined} {...rest}>
      {busy ? <Icon of={LoaderCircle} class="spin" /> : icon && <Icon of={icon} />}
      {children}
    </button>
  );
}

export function IconButton(props: ButtonProps & { icon: Shape; label: string }) {
  const { label, class: more = "", ...rest } = props;
  return (
    <Button kind="quiet" class={`square ${more}`} aria-label={label} title={label} {...rest} />
  );
}

export function CopyButton({ text, label = "Copy" }: { text: string; label?: string }) {
  const [outcome, setOutcome] = useState("");
  const copy = async () => {
    try {
      await navigator.clipboard.writeText(text);
      setOutcome("Copied");
    } catch {
      setOutcome("The browser allows no copying here");
    }
    setTimeout(() => setOutcome(""), 2000);
  };
  return (
    <>
      {outcome && (
        <span role="status" class="muted small">
          {outcome}
        </span>
      )}
      <IconButton small icon={outcome === "Copied" ? Check : Copy} label={label} onClick={copy} />
    </>
  );
}
