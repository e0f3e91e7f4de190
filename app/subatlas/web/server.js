// The back end of `api.js` that calls the HTTP server, and prompts for an API key on status 401.

import { getElement } from "./dom.js";
import { ApiError, createStatusError, fetchBytes, HTTP_OK, parseJson } from "./http.js";
import { buildQuery } from "./router.js";

const API_KEY_STORAGE_KEY = "subatlas-api-key";
const HTTP_UNAUTHORIZED = 401;

/** The promise of the open key dialog, or null. Concurrent requests share one dialog. */
let pendingKeyPrompt = null;

/** Send a request to the server. The parameters and the result are those of `callApi`. */
export async function sendRequest(path, parameters, body) {
  const apiKey = sessionStorage.getItem(API_KEY_STORAGE_KEY);
  const options = { headers: {} };
  if (apiKey) options.headers.Authorization = `Bearer ${apiKey}`;
  if (body) {
    options.method = "POST";
    options.headers["Content-Type"] = "application/json";
    options.body = JSON.stringify(body);
  }
  const { status, bytes } = await fetchBytes(`${path}?${buildQuery(parameters)}`, options);
  if (status === HTTP_UNAUTHORIZED) {
    pendingKeyPrompt ??= promptForApiKey(Boolean(apiKey));
    await pendingKeyPrompt;
    return sendRequest(path, parameters, body);
  }
  if (status === HTTP_OK) return parseJson(bytes);
  throw parseErrorResponse(status, bytes);
}

/** Return the `ApiError` for a response with HTTP `status` and the body `bytes`. */
function parseErrorResponse(status, bytes) {
  try {
    return new ApiError(parseJson(bytes).detail);
  } catch {
    // The body is not JSON. It may be the error page of a proxy.
    return createStatusError(status);
  }
}

/**
 * Open the key dialog, wait until it closes, and save the entered key in `sessionStorage`.
 * @param {boolean} wasKeyRejected Whether the failed request carried a key.
 */
async function promptForApiKey(wasKeyRejected) {
  const dialog = getElement("key-dialog");
  const keyInput = getElement("key");
  getElement("key-note").textContent = wasKeyRejected
    ? "That key was refused. Try again."
    : "It is kept until you close this tab.";
  keyInput.value = "";
  dialog.returnValue = "";
  dialog.showModal();
  await new Promise((resolve) => dialog.addEventListener("close", resolve, { once: true }));
  // `returnValue` stays empty if the dialog was cancelled with Escape.
  sessionStorage.setItem(API_KEY_STORAGE_KEY, dialog.returnValue ? keyInput.value.trim() : "");
  pendingKeyPrompt = null;
}
