// Where the focus goes when what had it is taken off the page.

import { useLayoutEffect } from "preact/hooks";

/** In these, the reader's place is worth more than a jump to the message box. */
const PLACES = "dialog, aside, nav, article, .prompt, .reply, .step";
export const isTouch = matchMedia("(pointer: coarse)");

function take(element: HTMLElement | null | undefined, options?: FocusOptions): boolean {
  element?.focus(options);
  return element === document.activeElement;
}

/** The next Tab goes on from a container, and a stray Enter does nothing there. */
function rest(container: HTMLElement): boolean {
  if (container.tabIndex < 0) container.tabIndex = -1;
  return take(container, { preventScroll: true });
}

/** A control that is drawn anew is known by its id. */
function restore(element: HTMLElement): boolean {
  return take(element.isConnected ? element : document.getElementById(element.id));
}

/** Not on a touch screen, whose keyboard would cover the page. */
function enterField(): boolean {
  return !isTouch.matches && take(document.querySelector<HTMLElement>("#prompt, main [autofocus]"));
}

export function focusContent(): void {
  const main = document.querySelector("main");
  if (main && !enterField()) rest(main);
}

/** A dialog that takes another's place goes back to that one's opener. */
let returning: HTMLElement | undefined;

/** Gives the focus back to whatever opened the component, once that is closed. */
export function useFocusReturn(): void {
  useLayoutEffect(() => {
    const opener = returning ?? (document.activeElement as HTMLElement);
    return () => {
      returning = opener;
      queueMicrotask(() => {
        returning = undefined;
        restore(opener);
      });
    };
  }, []);
}

/** From now on, a control that is moved keeps the focus, and one that is removed or disabled hands it on. */
export function keepFocus(): void {
  let trail: HTMLElement[] = [];
  addEventListener("focusin", (event) => {
    trail = event.composedPath().filter((target) => target instanceof HTMLElement);
  });
  const handOn = (changes: MutationRecord[]) => {
    const [last] = trail;
    if (!last) return;
    const wasTaken = ({ removedNodes }: MutationRecord) =>
      [...removedNodes].some((node) => trail.includes(node as HTMLElement));
    if (document.activeElement === document.body && changes.some(wasTaken)) {
      if (restore(last)) return;
    } else if (!last.matches(":disabled")) return;
    const around = trail.filter((one) => one.matches("main *, nav *") && !one.matches(":disabled"));
    const left = around.filter((one) => one.isConnected);
    if (!left[0]?.closest(PLACES) && enterField()) return;
    if (!left.some(rest)) focusContent();
  };
  // After the microtask in which a dialog or a panel gives the focus back.
  new MutationObserver((changes) => queueMicrotask(() => handOn(changes))).observe(document.body, {
    subtree: true,
    childList: true,
    attributeFilter: ["disabled"],
  });
}
