// Calls the admin API.

const TOKEN = "offergate-token";
const PATIENCE_MS = 8000;

/** The gate answered, but not with 200. An error of a proxy in front of it is no such answer. */
export class Refusal extends Error {
  constructor(status, failure) {
    super(failure.error || `HTTP status ${status}`);
    this.status = status;
    this.candidates = failure.candidates ?? [];
  }
}

export const hasToken = () => sessionStorage.getItem(TOKEN) !== null;
export const keepToken = (token) => sessionStorage.setItem(TOKEN, token);
export const forgetToken = () => sessionStorage.removeItem(TOKEN);

async function call(path, { headers = {}, ...options } = {}) {
  if (hasToken()) headers.Authorization = `Bearer ${sessionStorage.getItem(TOKEN)}`;
  const signal = AbortSignal.timeout(PATIENCE_MS);
  const reply = await fetch(`api/v1/${path}`, { ...options, headers, signal, cache: "no-store" });
  if (reply.ok) return reply;
  const failure = await reply.json().catch(() => ({}));
  if (reply.status >= 500 && !failure.error) throw new Error(`HTTP status ${reply.status}`);
  throw new Refusal(reply.status, failure);
}

function withQuery(path, query) {
  const search = new URLSearchParams(Object.entries(query).filter(([, value]) => value)).toString();
  return search ? `${path}?${search}` : path;
}

export const get = async (path, query = {}) => (await call(withQuery(path, query))).json();

/** A plain link would lack the token. */
export async function download(path, query, file) {
  const href = URL.createObjectURL(await (await call(withQuery(path, query))).blob());
  Object.assign(document.createElement("a"), { href, download: file }).click();
  setTimeout(() => URL.revokeObjectURL(href), PATIENCE_MS);
}

export async function post(path, body) {
  const headers = { "Content-Type": "application/json" };
  return (await call(path, { method: "POST", headers, body: JSON.stringify(body) })).json();
}
