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
  return reply;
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
