// What the tests run in Node and in Chromium. conftest.py writes the arguments.
import { load } from "../../js/maybeset.js";

const fromBase64 = (text) => Uint8Array.from(atob(text), (letter) => letter.charCodeAt(0));
const failure = (error) => `${error.name}: ${error.message}`;

function decoded(key) {
  if (Array.isArray(key)) return key.map(decoded);
  if (key?.bytes !== undefined) return fromBase64(key.bytes);
  return key?.integer ? BigInt(key.integer) : key;
}

/** For each file: why it is refused, or what `method` gives for each key. */
export async function ask({ files, keys, method }) {
  const answers = [];
  keys = keys.map(decoded);
  for (const file of files) {
    const answer = (filter) => keys.map((key) => filter[method](key));
    answers.push(await load(fromBase64(file)).then(answer).catch(failure));
  }
  return answers;
}

/** Whether a key is found in a file that is given in each way that `load` takes. */
export async function loadEachWay({ file, key }) {
  const bytes = fromBase64(file), shifted = Uint8Array.of(0, ...bytes, 0);
  const sources = {
    bytes,
    buffer: bytes.buffer,
    unaligned: shifted.subarray(1, -1),
    view: new DataView(shifted.buffer, 1, bytes.length),
    blob: new Blob([bytes]),
    response: new Response(bytes.slice()),
    missing: new Response("no such page", { status: 404 }),
    path: "bad.mset",
  };
  const loading = Object.entries(sources).map(([name, source]) => [name, load(source)]);
  bytes.fill(0);
  shifted.fill(0);
  const outcome = async ([name, filter]) => [name, await filter.then((f) => f.has(key), failure)];
  return Object.fromEntries(await Promise.all(loading.map(outcome)));
}

/** For each base with its update: why they are refused, or the size, date and each match. */
export async function askUpdated({ cases }) {
  const answers = [];
  for (const { base, update, urls } of cases) {
    const answer = (list) => [list.size, list.date, urls.map(list.match)];
    answers.push(await load(fromBase64(base), fromBase64(update)).then(answer, failure));
  }
  return answers;
}

/** What `confirm` gives for each URL, and all that it sends to a server with these `replies`. */
export async function confirmEach({ file, urls, replies, otherwise }) {
  const blocklist = await load(fromBase64(file)), sent = [], answers = [];
  const fetchHashes = async (...given) => (sent.push(...given), replies[given[0]] ?? otherwise);
  for (const url of urls) answers.push(await blocklist.confirm(url, fetchHashes).catch(failure));
  return { answers, sent };
}

export async function matchUrlObject({ file, url }) {
  return (await load(fromBase64(file))).match(new URL(url));
}
