// Calls the admin API.

const TOKEN = "offergate-token";
const PATIENCE_MS = 8000;

/** The gate answered, but not with 200. */
export class Refusal extends Error {
  constructor(status, failure) {
    super(failure.error || `HTTP status ${status}`);
    this.status = status;
    this.candidates = failure.candidates ?? [];
  }
}

export const hasToken = () => sessionStorage.getItem(TOKEN) !== null;
export const keepToken = (token) => sessionStorage.setItem(TOKEN, token);

async function call(path, { headers = {}, ...options } = {}) {
  if (hasToken()) headers.Authorization = `Bearer ${sessionStorage.getItem(TOKEN)}`;
  const signal = AbortSignal.timeout(PATIENCE_MS);
  const reply = await fetch(`api/v1/${path}`, { ...options, headers, signal, cache: "no-store" });
  if (!reply.ok) throw new Refusal(reply.status, await reply.json().catch(() => ({})));
  return reply.json();
}

export function get(path, query = {}) {
  const search = new URLSearchParams(Object.entries(query).filter(([, value]) => value)).toString();
  return call(search ? `${path}?${search}` : path);
}

export function post(path, body) {
  const headers = { "Content-Type": "application/json" };
  return call(path, { method: "POST", headers, body: JSON.stringify(body) });
}
