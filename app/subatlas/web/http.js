// `fetch` with an idle timeout, and the error class whose messages are shown to the visitor.

const IDLE_TIMEOUT_SECONDS = 12;
export const HTTP_OK = 200;

/** A failed request or an invalid query. Its `message` is displayed on the page. */
export class ApiError extends Error {
  /**
   * @param {string} message
   * @param {object} [options]
   * @param {?string} [options.unknownName] The subreddit name that was not found.
   * @param {string[]} [options.suggestions] Names that the visitor may have meant by `unknownName`.
   * @param {boolean} [options.isRetryable] Whether the same request may succeed later.
   */
  constructor(message, { unknownName = null, suggestions = [], isRetryable = false } = {}) {
    super(message);
    this.unknownName = unknownName;
    this.suggestions = suggestions;
    this.isRetryable = isRetryable;
  }
}

/**
 * Fetch `url` and read the whole response body. The timeout restarts at every received chunk, so a
 * slow download continues for as long as it makes progress.
 * @param {string} url
 * @param {RequestInit} [options]
 * @returns {Promise<{status: number, bytes: ArrayBuffer}>}
 * @throws {ApiError} On a network error, or after `IDLE_TIMEOUT_SECONDS` without data.
 */
export async function fetchBytes(url, options = {}) {
  const abortController = new AbortController();
  let timeoutId = null;

  function resetTimeout() {
    clearTimeout(timeoutId);
    timeoutId = setTimeout(() => abortController.abort(), IDLE_TIMEOUT_SECONDS * 1000);
  }

  function forwardChunk(chunk, streamController) {
    resetTimeout();
    streamController.enqueue(chunk);
  }

  try {
    resetTimeout();
    const { status, body } = await fetch(url, { ...options, signal: abortController.signal });
    const monitoredBody = body.pipeThrough(new TransformStream({ transform: forwardChunk }));
    const bytes = await new Response(monitoredBody).arrayBuffer();
    return { status, bytes };
  } catch {
    const timeoutText = abortController.signal.aborted ? ` in ${IDLE_TIMEOUT_SECONDS} seconds` : "";
    throw new ApiError(`The server did not answer${timeoutText}. Check that it is running.`, {
      isRetryable: true,
    });
  } finally {
    clearTimeout(timeoutId);
  }
}

/** Return a retryable `ApiError` for a response with HTTP `status` and no usable message. */
export function createStatusError(status) {
  return new ApiError(`The server failed with status ${status}.`, { isRetryable: true });
}

/** Parse `bytes` as UTF-8 JSON. */
export function parseJson(bytes) {
  return JSON.parse(new TextDecoder().decode(bytes));
}
