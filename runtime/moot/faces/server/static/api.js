// The HTTP API. The token travels in a header alone, so events and reports are read with fetch too.
import { inPageWords } from "./remedies.js";

const TOKEN = "moot.token";

class ApiError extends Error {
  constructor(code, message) {
    super(message);
    this.code = code;
  }
}

export const token = {
  get: () => sessionStorage.getItem(TOKEN),
  set: (value) => sessionStorage.setItem(TOKEN, value),
  forget: () => sessionStorage.removeItem(TOKEN),
};

function unreachable() {
  throw new ApiError("unreachable", "The server cannot be reached.");
}

async function send(path, { headers, ...options } = {}) {
  headers = { Authorization: `Bearer ${token.get()}`, ...headers };
  const response = await fetch(path, { ...options, headers }).catch(unreachable);
  if (response.ok) return response;
  // A proxy's error has a body of its own.
  const { error } = await response.json().catch(() => ({}));
  throw new ApiError(error?.code ?? "unreachable", inPageWords(error?.message ?? `The server answered ${response.status}.`));
}

export async function getJson(path, signal) {
  return (await send(path, { signal })).json().catch(unreachable);
}

export async function getText(path, signal) {
  return (await send(path, { signal })).text().catch(unreachable);
}

export async function post(path, body = {}, headers = {}) {
  headers = { "Content-Type": "application/json", "Moot-Client": "page", ...headers };
  return (await send(path, { method: "POST", body: JSON.stringify(body), headers })).json().catch(unreachable);
}

/** Yields lists of `{ id, event }` as they arrive, until the server ends the stream. */
export async function* readEvents(runId, after, signal) {
  const response = await send(`/v1/runs/${runId}/events?after=${after}`, { signal });
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let unread = "";
  for (let chunk; !(chunk = await reader.read().catch(unreachable)).done; ) {
    const frames = (unread + chunk.value).split("\n\n");
    unread = frames.pop();
    const found = frames.map((frame) => /^id: (\d+)\n.*?\ndata: (.*)$/s.exec(frame)).filter(Boolean);
    yield found.map(([, id, data]) => ({ id: Number(id), event: JSON.parse(data) }));
  }
}
