// Downloads and caches the files of a static site, which `export/site.py` writes.

import { createStatusError, fetchBytes, HTTP_OK, parseJson } from "./http.js";

/** Vectors are stored as 16-bit integers, in which this value represents 1.0. */
const QUANTIZATION_SCALE = 32767;

/** Maps a file's path to the promise of its parsed content, for the snapshot `snapshotId`. */
const fileCache = new Map();
let snapshotId = null;

/** Return the id of the snapshot in the last status that `loadStatus` downloaded, or null. */
export function getSnapshotId() {
  return snapshotId;
}

/** Download the status, and clear `fileCache` if the site has been republished. */
export async function loadStatus() {
  const status = parseJson(await downloadFile("status.json", { cache: "no-cache" }));
  if (status.snapshot !== snapshotId) fileCache.clear();
  snapshotId = status.snapshot;
  return status;
}

/** Load the precomputed responses and analogy candidates of the subreddit at `row`. */
export function loadSubredditEntry(siteIndex, row) {
  return loadShardItem(siteIndex, "subreddits", "json", row, parseJson);
}

/** Load the vector of the subreddit at `row` from `directory`, "vectors" or "blended". */
export function loadVector(siteIndex, directory, row) {
  const parseShard = (bytes) => parseVectors(bytes, siteIndex.dimensions);
  return loadShardItem(siteIndex, directory, "bin", row, parseShard);
}

/** Parse `bytes`, a row-major matrix of 16-bit integers, into rows of length `dimensionCount`. */
export function parseVectors(bytes, dimensionCount) {
  const values = Float32Array.from(new Int16Array(bytes), (value) => value / QUANTIZATION_SCALE);
  return Array.from({ length: values.length / dimensionCount }, (_, row) =>
    values.subarray(row * dimensionCount, (row + 1) * dimensionCount),
  );
}

/** Return the item for `row` from the file `directory/N.extension`, which holds a range of rows. */
export async function loadShardItem({ shard: shardSize }, directory, extension, row, parseShard) {
  const shardNumber = Math.floor(row / shardSize);
  const items = await loadFile(`${directory}/${shardNumber}.${extension}`, parseShard);
  return items[row % shardSize];
}

/** Return the promise of the file at `path`, parsed by `parseBytes`. Failures are not cached. */
export function loadFile(path, parseBytes) {
  if (!fileCache.has(path)) {
    // The query string stops the browser from using cached files of an earlier snapshot.
    const contentPromise = downloadFile(`${path}?${snapshotId}`).then(parseBytes);
    contentPromise.catch(() => fileCache.delete(path));
    fileCache.set(path, contentPromise);
  }
  return fileCache.get(path);
}

/** Return the bytes of the file at `path` under `data/`. `options` are passed to `fetch`. */
async function downloadFile(path, options) {
  const { status, bytes } = await fetchBytes(`data/${path}`, options);
  if (status !== HTTP_OK) throw createStatusError(status);
  return bytes;
}
