// The connection to the server, and the state that it sends.

const RECONNECT_MS = 1000;
const SILENCE_TIMEOUT_MS = 5000;
const token = location.hash.slice(1);

// The server's fields, and `link`: "connecting", "open", "lost", or "refused" for a wrong token.
export let state = { link: "connecting" };
// Dispatches "state", and "frame" and "refusal" with a `detail`.
export const events = new EventTarget();
let socket = null;
let silenceTimer = null;

export const hasControl = () => state.link === "open" && state.control_owner === "self";
export const mayEdit = () => state.link === "open" && state.control_owner !== "other";
export const isBlind = () => Boolean(state.comparison?.is_running && state.comparison.is_blind);

// Returns whether the message was sent.
export function sendMessage(message) {
  const isOpen = socket?.readyState === WebSocket.OPEN;
  if (isOpen) socket.send(JSON.stringify(message));
  return isOpen;
}

// Resolves to the response, or rejects with the server's explanation.
export async function fetchApi(path) {
  const response = await fetch(`/api/${path}`, { headers: { Authorization: `Bearer ${token}` } });
  if (!response.ok) throw Object.assign(new Error(await response.text()), { status: response.status });
  return response;
}

export async function fetchJson(path) {
  return (await fetchApi(path)).json();
}

export async function connect() {
  try {
    await fetchApi("token");
  } catch (error) {
    if (error.status === 403) updateState({ link: "refused" });
    else scheduleReconnect();
    return;
  }
  const url = new URL("/socket", location.href.replace(/^http/, "ws"));
  url.searchParams.set("token", token);
  socket = new WebSocket(url);
  socket.binaryType = "arraybuffer";
  socket.onmessage = ({ data }) => handleMessage(data);
  socket.onclose = scheduleReconnect;
  restartSilenceTimer();
}

function updateState(changes) {
  state = { ...state, ...changes };
  events.dispatchEvent(new Event("state"));
}

// A connection can fail without closing, and the page must not go on showing its last state.
function restartSilenceTimer() {
  clearTimeout(silenceTimer);
  silenceTimer = setTimeout(scheduleReconnect, SILENCE_TIMEOUT_MS);
}

function scheduleReconnect() {
  clearTimeout(silenceTimer);
  if (socket) {
    socket.onclose = socket.onmessage = null;
    socket.close();
  }
  updateState({ link: "lost" });
  if (!state.finished) setTimeout(connect, RECONNECT_MS);
}

function handleMessage(data) {
  restartSilenceTimer();
  if (data instanceof ArrayBuffer) {
    const bytes = new Uint8Array(data);
    const headerLength = bytes.indexOf("\n".charCodeAt(0));
    const header = JSON.parse(new TextDecoder().decode(bytes.subarray(0, headerLength)));
    const image = new Blob([bytes.subarray(headerLength + 1)]);
    events.dispatchEvent(new CustomEvent("frame", { detail: { ...header, image } }));
    return;
  }
  const { changes, refusal } = JSON.parse(data);
  if (refusal) {
    events.dispatchEvent(new CustomEvent("refusal", { detail: refusal }));
    return;
  }
  if (state.link !== "open") state = { link: "open" };  // A new connection sends every field.
  updateState(changes);
}
