import { useCallback, useEffect, useRef, useState } from "preact/hooks";
import { api } from "./client";

export interface Loaded<T> {
  data?: T;
  error?: unknown;
  /** Keeps the data on show until the new data has come. */
  reload: () => void;
}

/** GETs `path`, and again when it changes. A null path loads nothing. */
export function useGet<T>(path: string | null): Loaded<T> {
  const [state, setState] = useState<{ path?: string; data?: T; error?: unknown }>({});
  const [turn, setTurn] = useState(0);
  useEffect(() => {
    if (!path) return;
    const stop = new AbortController();
    api.get<T>(path, { signal: stop.signal }).then(
      (data) => stop.signal.aborted || setState({ path, data }),
      (error) => stop.signal.aborted || setState({ path, error }),
    );
    return () => stop.abort();
  }, [path, turn]);
  const reload = useCallback(() => setTurn((last) => last + 1), []);
  return state.path === path ? { ...state, reload } : { reload };
}

export interface Action {
  busy: boolean;
  error?: unknown;
  /** Does nothing while the last one is under way. Resolves to whether the work succeeded. */
  run: (work: () => Promise<unknown>) => Promise<boolean>;
}

/** The state of a button or form that calls the server. */
export function useAction(): Action {
  const [state, setState] = useState<{ busy: boolean; error?: unknown }>({ busy: false });
  const underWay = useRef(false);
  const run = useCallback(async (work: () => Promise<unknown>) => {
    if (underWay.current) return false;
    underWay.current = true;
    setState({ busy: true });
    try {
      await work();
      setState({ busy: false });
      return true;
    } catch (error) {
      setState({ busy: false, error });
      return false;
    } finally {
      underWay.current = false;
    }
  }, []);
  return { ...state, run };
}
