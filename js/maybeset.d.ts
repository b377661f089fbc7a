/**
 * As in Python, `7`, `7n`, `"7"` and the UTF-8 bytes of `"7"` are one key. A number must be a safe
 * integer. An array is one key, Python's tuple.
 */
export type Key = string | number | bigint | Uint8Array | ArrayBuffer | readonly Key[];

export interface Filter {
  readonly kind: "bloom" | "scalable" | "classic" | "fuse";
  /** False is certain. True is wrong at the filter's error rate. */
  has(key: Key): boolean;
}

/** Never passes a listed URL, domain or sender, nor text that it cannot parse. */
export interface Blocklist {
  readonly kind: "blocklist";
  /** The number of distinct entries that block. */
  readonly size: number;
  /** Whether it is blocked. An unlisted one is, at the list's error rate. */
  has(url: string | URL): boolean;
  /** The narrowest entry that covers it, or `UNPARSABLE`; null is certainly clean. */
  match(url: string | URL): string | null;
  /** Each entry that seems to cover it, `match`'s first, to confirm against the full list. */
  matchAll(url: string | URL): string[];
}

/**
 * Verifies a .mset file, and keeps a copy of its own. `source` is the file's bytes, a `Blob`, a
 * `File` or a `Response`.
 *
 * Rejects with `CorruptFileError` or `IncompatibleError`.
 */
export function load(
  source: ArrayBuffer | ArrayBufferView | { arrayBuffer(): Promise<ArrayBuffer> },
): Promise<Filter | Blocklist>;

/** What `match` gives for text that is no URL, domain or address. Such text is blocked. */
export const UNPARSABLE: "(unparsable)";

/** The bytes are not a whole maybeset file. */
export class CorruptFileError extends Error {}

/** The file is whole, but has a secret, another kind or a later version, or is open for writing. */
export class IncompatibleError extends Error {}
