// Talking to the gateway. The token is the part of the address after #.

import { state } from "./store.js";

export const UNREACHABLE = "Kayser has stopped, or its viewer has.";

export async function send(path, options) {
  const headers = { Authorization: `Bearer ${location.hash.slice(1)}`, "Content-Type": "application/json" };
  let response;
  try {
    response = await fetch(path, { headers, ...options });
  } catch (error) {
    throw options.signal?.aborted ? error : new Error(UNREACHABLE);
  }
  if (!response.ok) throw Object.assign(new Error(await response.text()), { status: response.status });
  return response;
}

export const post = (path, body, signal) => send(path, { method: "POST", body: JSON.stringify(body), signal });

export const decodePicture = (base64) => createImageBitmap(new Blob([Uint8Array.from(atob(base64), (letter) => letter.charCodeAt(0))]));

export async function ask(request) {
  return (await post("api/ask", { run: state.run, ...request })).json();
}

export async function command(request) {
  return (await post("api/command", { run: state.run, id: crypto.randomUUID(), ...request })).json();
}
