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
  /** When the list or its update was made, in ISO 8601; null if its publisher gave no date. */
  readonly date: string | null;
  /** Whether it is blocked. An unlisted one is, at the list's error rate. */
  has(url: string | URL): boolean;
  /** The narrowest entry that covers it, or `UNPARSABLE`; null is certainly clean. */
  match(url: string | URL): string | null;
  /** Each entry that seems to cover it, `match`'s first. These reveal the link: keep them local. */
  matchAll(url: string | URL): string[];
  /**
   * Like `match`, but a server that has the full lists confirms each apparent match.
   *
   * `fetchHashes` gets the first four bytes of an entry's SHA-256 hash as 8 hexadecimal digits, and
   * gives the server's full hashes that start so. If it fails or gives anything else, this rejects.
   */
  confirm(
    url: string | URL,
    fetchHashes: (prefix: string) => Promise<string[]> | string[],
  ): Promise<string | null>;
}

/** A file's bytes, a `Blob`, a `File` or a `Response`. */
export type Source = ArrayBuffer | ArrayBufferView | { arrayBuffer(): Promise<ArrayBuffer> };

/**
 * Verifies a .mset file, and keeps a copy of its own. For a blocklist, `update` is the latest file
 * that `maybeset blocklist update` made for it.
 *
 * Rejects with `CorruptFileError` or `IncompatibleError`.
 */
export function load(source: Source, update?: Source | null): Promise<Filter | Blocklist>;

/** What `match` gives for text that is no URL, domain or address. Such text is blocked. */
export const UNPARSABLE: "(unparsable)";

/** The bytes are not a whole maybeset file. */
export class CorruptFileError extends Error {}

/**
 * The file is whole, but has a secret, another kind or a later version, is open for writing, or is
 * an update for another base.
 */
export class IncompatibleError extends Error {}
