import { ChevronRight } from "lucide";
import type { ComponentChildren } from "preact";
import { useState } from "preact/hooks";
import { Icon } from "../ui";

interface Props {
  summary: ComponentChildren;
  /** Holds until the reader chooses. */
  open?: boolean;
  class?: string;
  /** Called only while it is open. */
  children: () => ComponentChildren;
}

export function Fold({ summary, open = false, class: more = "", children }: Props) {
  const [chosen, setChosen] = useState<boolean>();
  const isOpen = chosen ?? open;
  const toggle = (event: Event) => {
    event.preventDefault();
    setChosen(!isOpen);
  };
  return (
    <details class={`fold ${more}`} open={isOpen}>
      {/* biome-ignore lint/a11y/noStaticElementInteractions: a summary is a button */}
      <summary onClick={toggle}>
        {summary}
        <Icon of={ChevronRight} class="chevron" />
      </summary>
      {isOpen && <div class="stack tight folded">{children()}</div>}
    </details>
  );
}
