import "./conversations.css";
import { Search } from "lucide";
import { useCallback, useEffect, useState } from "preact/hooks";
import { api, type Page } from "../api/client";
import type { Session } from "../api/types";
import { path } from "../shell/router";
import { isActive } from "../transcript/model";
import { StatusIcon } from "../tree/status";
import { Button, ErrorNote, Icon, usePoll } from "../ui";
import { changes, refreshSessions, titleOf } from "./state";

const PAGE = 40;
const DAY = 86_400_000;

/** A search's pages may be short, so this reads on until it has enough. */
async function newest(count: number, words: string, signal: AbortSignal): Promise<Page<Session>> {
  const found: Page<Session> = { items: [], next: null };
  do {
    const query = new URLSearchParams({ q: words, limit: `${Math.min(200, count)}` });
    if (found.next) query.set("cursor", found.next);
    const { items, next } = await api.get<Page<Session>>(`/v1/sessions?${query}`, { signal });
    found.items.push(...items);
    found.next = next;
  } while (found.next && found.items.length < count);
  return found;
}

function ageOf({ updatedAt }: Session): string {
  const days = Math.ceil((new Date().setHours(0, 0, 0, 0) - Date.parse(updatedAt)) / DAY);
  return ["Today", "Yesterday"][Math.max(0, days)] ?? (days < 7 ? "Last 7 days" : "Earlier");
}

function Entry({ session }: { session: Session }) {
  const to = `/c/${session.id}`;
  return (
    <li>
      <a class="place" href={to} aria-current={path.value === to ? "page" : undefined}>
        <span class="grow clip">{titleOf(session)}</span>
        {session.status && isActive(session.status) && <StatusIcon status={session.status} />}
      </a>
    </li>
  );
}

export function ConversationList() {
  const [words, setWords] = useState("");
  const [count, setCount] = useState(PAGE);
  const [{ page, error }, setFound] = useState<{ page?: Page<Session>; error?: unknown }>({});
  // A search reads whole conversations, so it isn't repeated unasked.
  usePoll(
    useCallback(() => words || refreshSessions(), [words]),
    10_000,
  );
  useEffect(() => {
    const stop = new AbortController();
    const look = () =>
      newest(count, words.trim(), stop.signal).then(
        (found) => stop.signal.aborted || setFound({ page: found }),
        (failure) =>
          stop.signal.aborted ||
          setFound((last) => (last.page && !words ? last : { error: failure })),
      );
    const timer = setTimeout(look, words ? 200 : 0);
    return () => {
      clearTimeout(timer);
      stop.abort();
    };
  }, [words, count, changes.value]);
  return (
    <>
      <div class="search">
        <Icon of={Search} />
        <input
          id="search"
          type="search"
          maxLength={200}
          placeholder="Search"
          aria-label="Search conversations"
          value={words}
          onInput={(event) => setWords(event.currentTarget.value)}
        />
      </div>
      <div class="conversations">
        <ErrorNote error={error} retry={refreshSessions} />
        {[...Map.groupBy(page?.items ?? [], ageOf)].map(([age, sessions]) => (
          <div key={age}>
            <p class="age">{age}</p>
            <ul class="plain" aria-label={age}>
              {sessions.map((session) => (
                <Entry key={session.id} session={session} />
              ))}
            </ul>
          </div>
        ))}
        {page?.items.length === 0 && (
          <p class="age">{words ? "Nothing matches." : "Your conversations will be here."}</p>
        )}
        {page?.next && (
          <Button small kind="quiet" onClick={() => setCount(count + PAGE)}>
            Show more
          </Button>
        )}
      </div>
    </>
  );
}
