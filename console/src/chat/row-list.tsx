// Only the latest rows are on the page. Earlier ones are added as the reader scrolls up to them.

import { ArrowDown } from "lucide";
import type { ComponentChildren } from "preact";
import { useEffect, useLayoutEffect, useRef, useState } from "preact/hooks";
import { useAction } from "../api/hooks";
import type { Rows } from "../transcript/model";
import { Button, ErrorNote, IconButton } from "../ui";
import { useChat } from "./context";
import { RowView } from "./rows";

const PAGE = 24;
const NEAR_END = 48;
const NEAR_START = 600;

interface Props {
  rows: Rows;
  label: string;
  before?: ComponentChildren;
  /** If the server has earlier rows. */
  loadEarlier?: () => Promise<void>;
  /** After the rows. */
  children?: ComponentChildren;
}

export function RowList({ rows, label, before, loadEarlier, children }: Props) {
  const { all, prepended } = rows.watch();
  const sends = useChat().sends.value;
  const scroller = useRef<HTMLElement>(null);
  // Counted from the row that was first at the start, so that it holds as rows are prepended.
  const [wanted, setWanted] = useState(Math.max(0, all.length - PAGE) - prepended);
  const loading = useAction();
  const [isAway, setAway] = useState(false);
  const [place] = useState({ follows: true, top: 0, fromEnd: 0 });
  const first = Math.min(wanted + prepended, Math.max(0, all.length - PAGE));
  const hasEarlier = first > 0 || Boolean(loadEarlier);

  const toEnd = () => {
    place.follows = true;
    setAway(false);
    scroller.current?.scrollTo({ top: scroller.current.scrollHeight });
    place.top = scroller.current?.scrollTop ?? 0;
  };
  const showEarlier = async () => {
    if (!first && loadEarlier && !(await loading.run(loadEarlier))) return;
    place.fromEnd = (scroller.current?.scrollHeight ?? 0) - (scroller.current?.scrollTop ?? 0);
    setWanted(Math.max(-rows.prepended, first - prepended - PAGE));
  };
  const onScroll = () => {
    if (!scroller.current) return;
    const { scrollTop, scrollHeight, clientHeight } = scroller.current;
    if (scrollHeight - scrollTop - clientHeight < NEAR_END) place.follows = true;
    else if (scrollTop < place.top) place.follows = false;
    place.top = scrollTop;
    setAway(!place.follows);
    if (hasEarlier && !loading.error && scrollTop < NEAR_START && !place.follows) showEarlier();
  };
  useLayoutEffect(() => {
    if (place.fromEnd)
      scroller.current?.scrollTo({ top: scroller.current.scrollHeight - place.fromEnd });
    place.fromEnd = 0;
  }, [wanted]);
  useLayoutEffect(toEnd, [sends]);
  useEffect(() => {
    // A run that is left to go on for hours must not fill the page.
    if (place.follows && all.length - first > 8 * PAGE)
      setWanted(all.length - 4 * PAGE - prepended);
  });
  useLayoutEffect(() => {
    const observer = new ResizeObserver(() => place.follows && toEnd());
    for (const element of [scroller.current, scroller.current?.firstElementChild]) {
      if (element) observer.observe(element);
    }
    // What the reader unfolds stays where it is.
    scroller.current?.addEventListener("click", (event) => {
      if ((event.target as Element).closest("details:not([open]) > summary")) place.follows = false;
    });
    return () => observer.disconnect();
  }, []);

  return (
    <div class="scrolling">
      <section ref={scroller} class="view-body" tabIndex={0} aria-label={label} onScroll={onScroll}>
        <div class="column rows">
          <ErrorNote error={loading.error} />
          {hasEarlier ? (
            <Button small kind="quiet" busy={loading.busy} onClick={showEarlier}>
              Show earlier messages
            </Button>
          ) : (
            before
          )}
          {all.slice(first).map((row) => (
            <RowView key={row.key} row={row} />
          ))}
          {children}
        </div>
      </section>
      {isAway && (
        <IconButton class="round to-end" icon={ArrowDown} label="Go to the end" onClick={toEnd} />
      )}
    </div>
  );
}
