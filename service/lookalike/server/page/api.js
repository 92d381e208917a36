// The public HTTP API. A refusal becomes an Error with the server's own words and its `status`.

import { askForKey, storedKey } from "./key.js";

/** A template tag: path`v1/models/${name}` encodes each name. */
export const path = (parts, ...names) => String.raw(parts, ...names.map(encodeURIComponent));

export const get = async (route, query) => (await send("GET", route, { query })).json();

/** `body` is a File, or a value to send as JSON. */
export async function write(method, route, body, query) {
  const reply = await send(method, route, { query, body: body instanceof Blob ? body : JSON.stringify(body) });
  return reply.status === 204 ? null : reply.json();
}

export async function send(method, route, { query = {}, body, accept = "*/*" } = {}) {
  const key = storedKey();
  // A file's format is told from its bytes: Windows calls every CSV an Excel file.
  const type = body instanceof Blob ? "application/octet-stream" : "application/json";
  const headers = { Accept: accept, "Content-Type": type };
  if (key) headers.Authorization = `Bearer ${key}`;
  const reply = await fetch(`${route}?${queryString(query)}`, { method, headers, body }).catch(() => {
    throw new Error("The server did not answer. Check that it is still running, then try again.");
  });
  if (reply.ok) return reply;
  if (reply.status === 401) {
    if (key === storedKey()) await askForKey(key !== null);
    return send(method, route, { query, body, accept });
  }
  const { detail } = await reply.json().catch(() => ({}));
  throw Object.assign(new Error(detail ?? `The server answered with status ${reply.status}.`), { status: reply.status });
}

/** For `catch`: null in place of something that the server does not have. */
export function orAbsent(error) {
  if (error.status !== 404) throw error;
  return null;
}

/** Whether the server is away or busy, so that the same request may yet succeed. */
export const isPassing = ({ status }) => status === undefined || status === 429 || status >= 500;

/**
 * Gives {reply}, or if `asked` is refused, {error} with the reply to as much of it as is not: its fields
 * are dropped in order. So a mistyped date costs a view none of its controls.
 */
export async function withoutFaulty(request, asked) {
  try {
    return { reply: await request(asked) };
  } catch (error) {
    const [first, ...others] = Object.entries(asked).filter(([, value]) => value);
    return { ...(first && !isPassing(error) && (await withoutFaulty(request, Object.fromEntries(others)))), error };
  }
}

/** Leaves out what is empty. */
export function queryString(values) {
  const pairs = Object.entries(values).flatMap(([name, value]) => [value].flat().map((one) => [name, one]));
  return new URLSearchParams(pairs.filter(([, value]) => (value ?? "") !== "")).toString();
}
