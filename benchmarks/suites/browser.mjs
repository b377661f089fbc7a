// The JavaScript side of browser.py. Each call runs in a new process, so loading is timed cold.
import { load } from "./maybeset.js";

const inNode = typeof process !== "undefined";
const textOf = (bytes) => new TextDecoder().decode(bytes);

async function bytesOf(name) {
  if (inNode) return (await import("node:fs")).readFileSync(name);
  return new Uint8Array(await (await fetch(name)).arrayBuffer());
}

/** The heap and all that hangs from it, such as buffers. Those are freed a little after it. */
async function usedBytes() {
  for (let i = 0; i < 3; i++) await new Promise((go) => setTimeout(go, 20, gc()));
  if (!inNode) return performance.memory.usedJSHeapSize;
  const { heapUsed, external } = process.memoryUsage();
  return heapUsed + external;
}

async function seconds(work) {
  const start = performance.now();
  const result = await work();
  return [(performance.now() - start) / 1e3, result];
}

/** The file's bytes are in memory before the clock starts, and freed before memory is read. */
async function made(make, name) {
  const before = await usedBytes();
  const [took, result] = await bytesOf(name).then((bytes) => seconds(() => make(bytes)));
  return { seconds: took, bytes: (await usedBytes()) - before, result };
}

/** Joins the parts of a URL that is already split into exactly the keys that a blocklist tries. */
function inSet(set, { suffixes, endings }) {
  for (const suffix of suffixes) {
    for (const ending of endings) if (set.has(suffix + ending)) return true;
  }
  return false;
}

async function medianSeconds(contenders, expected) {
  const times = contenders.map(() => []);
  for (let round = 0; round < 3; round++) {
    for (const [i, [inputs, check]] of contenders.entries()) {
      const [took, hits] = await seconds(() => inputs.filter(check).length);
      if (hits !== expected) throw new Error(`contender ${i} found ${hits}, not ${expected}`);
      times[i].push(took / inputs.length);
    }
  }
  return times.map((each) => each.sort((a, b) => a - b)[1]);
}

export async function measure({ listed }) {
  const ours = await made(load, "list.mset");
  const peer = await made((bytes) => new Set(textOf(bytes).split("\n")), "list.txt");
  const { urls, parts } = JSON.parse(textOf(await bytesOf("checks.json")));
  const contenders = Object.values(urls).map((each) => [each, (url) => ours.result.has(url)]);
  const updated = await load(await bytesOf("list.mset"), await bytesOf("update.mset"));
  contenders.push(...Object.values(urls).map((each) => [each, (url) => updated.has(url)]));
  contenders.push([parts, (split) => inSet(peer.result, split)]);
  const joined = ({ suffixes, endings }) =>
    suffixes.flatMap((host) => endings.map((end) => host + end));
  contenders.push([parts.map(joined), (keys) => keys.some((key) => peer.result.has(key))]);
  const checks = await medianSeconds(contenders, listed);
  const forms = Object.keys(urls);
  const names = [...forms, ...forms.map((form) => `${form}, updated`), "set check", "set look-ups"];
  return {
    ...Object.fromEntries(names.map((name, i) => [name, checks[i]])),
    load: ours.seconds,
    bytes: ours.bytes,
    "set load": peer.seconds,
    "set bytes": peer.bytes,
  };
}
