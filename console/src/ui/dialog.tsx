import { X } from "lucide";
import type { ComponentChildren } from "preact";
import { useId, useLayoutEffect, useRef } from "preact/hooks";
import { useAction } from "../api/hooks";
import { Button, IconButton } from "./buttons";
import { useFocusReturn } from "./focus";
import { ErrorNote } from "./layout";

interface DialogProps {
  title: string;
  onClose: () => void;
  wide?: boolean;
  children?: ComponentChildren;
}

/** Modal for as long as it is rendered. An `autofocus` field in it takes the focus. */
export function Dialog({ title, onClose, wide, children }: DialogProps) {
  const element = useRef<HTMLDialogElement>(null);
  const id = useId();
  useFocusReturn();
  useLayoutEffect(() => element.current?.showModal(), []);
  return (
    <dialog ref={element} class={wide ? "wide" : ""} aria-labelledby={id} onClose={onClose}>
      <div class="row dialog-head">
        <h2 id={id} class="grow">
          {title}
        </h2>
        <IconButton icon={X} label="Close" onClick={onClose} />
      </div>
      <div class="stack dialog-body">{children}</div>
    </dialog>
  );
}

interface ConfirmProps extends DialogProps {
  /** The button's label. */
  verb: string;
  danger?: boolean;
  /** The dialog closes if it succeeds, and shows the error if not. */
  action: () => Promise<unknown>;
}

/** A dialog that is a form with one action. */
export function Confirm({ verb, danger, action, children, ...dialog }: ConfirmProps) {
  const { busy, error, run } = useAction();
  const submit = async (event: Event) => {
    event.preventDefault();
    if (await run(action)) dialog.onClose();
  };
  return (
    <Dialog {...dialog}>
      <form class="stack" onSubmit={submit}>
        {children}
        <ErrorNote error={error} />
        <div class="row end">
          <Button onClick={dialog.onClose}>Cancel</Button>
          <Button kind={danger ? "danger" : "primary"} type="submit" busy={busy}>
            {verb}
          </Button>
        </div>
      </form>
    </Dialog>
  );
}
