// The service's API. The token travels in a header, never in a cookie or an address.

import { signal } from "@preact/signals";

const TOKEN_KEY = "ergo.token";
export const token = signal(localStorage.getItem(TOKEN_KEY));

/** Why the last token, or link, was not taken. */
export const refusal = signal<unknown>(null);

export function setToken(value: string | null, cause: unknown = null): void {
  refusal.value = cause;
  if (value) localStorage.setItem(TOKEN_KEY, value);
  else localStorage.removeItem(TOKEN_KEY);
  token.value = value;
}

addEventListener("storage", () => {
  token.value = localStorage.getItem(TOKEN_KEY);
});

/** `status` is 0 if the server gave no answer. */
export class ApiError extends Error {
  constructor(
    message: string,
    readonly status = 0,
    readonly code = "",
  ) {
    super(message);
  }
}

export interface Options {
  headers?: Record<string, string>;
  signal?: AbortSignal;
  /** Instead of the stored one. */
  token?: string;
}

/** A `Blob` is sent as it is, and any other body as JSON. Throws unless the status is 2xx. */
export async function request(
  method: string,
  path: string,
  body?: unknown,
  options: Options = {},
): Promise<Response> {
  const bearer = options.token ?? token.peek();
  const headers = new Headers(options.headers);
  if (bearer) headers.set("Authorization", `Bearer ${bearer}`);
  const isRaw = body === undefined || body instanceof Blob;
  if (!isRaw) headers.set("Content-Type", "application/json");
  const sent = { method, headers, signal: options.signal };
  const response = await fetch(path, { ...sent, body: isRaw ? body : JSON.stringify(body) }).catch(
    () => {
      throw new ApiError("The server can't be reached. Check that it is running, and try again.");
    },
  );
  if (response.ok) return response;
  const { error } = await response.json().catch(() => ({}));
  const message = error?.message ?? `The server answered with status ${response.status}.`;
  if (response.status === 401 && bearer === token.peek()) {
    setToken(null, "Your sign-in has expired or was revoked. Sign in again: your drafts are kept.");
  }
  throw new ApiError(message, response.status, error?.code);
}

async function json<T>(method: string, path: string, body?: unknown, options?: Options) {
  const text = await (await request(method, path, body, options)).text();
  return (text ? JSON.parse(text) : undefined) as T;
}

export const api = {
  get: <T>(path: string, options?: Options) => json<T>("GET", path, undefined, options),
  post: <T>(path: string, body?: unknown, options?: Options) =>
    json<T>("POST", path, body, options),
  put: <T>(path: string, body?: unknown, options?: Options) => json<T>("PUT", path, body, options),
  patch: <T>(path: string, body?: unknown, options?: Options) =>
    json<T>("PATCH", path, body, options),
  delete: <T>(path: string, options?: Options) => json<T>("DELETE", path, undefined, options),
};

export interface Page<T> {
  items: T[];
  next: string | null;
}

/** Every item of a listing. */
export async function allPages<T>(path: string, options?: Options): Promise<T[]> {
  const items: T[] = [];
  const joint = path.includes("?") ? "&" : "?";
  for (let next: string | null = path; next; ) {
    const page: Page<T> = await api.get(next, options);
    items.push(...page.items);
    next = page.next ? `${path}${joint}cursor=${encodeURIComponent(page.next)}` : null;
  }
  return items;
}
