// A map in a file that others read while it changes. Each change is a line at the end, so that neither side's work
// grows with the size of the map.
import { createHash, randomBytes } from 'node:crypto';
import {
  appendFileSync,
  closeSync,
  constants,
  fstatSync,
  openSync,
  readSync,
  renameSync,
  rmSync,
  writeFileSync,
} from 'node:fs';

type Entries = ReadonlyMap<string, unknown>;
type JournalChange = readonly [key: string, value: unknown];

/** The first line is random, and tells a reader that the file was written anew. */
const EDITION_BYTES = 17;
const SPARE_LINES = 1000;
const NEWLINE = 0x0a;
const CHECKSUM_DIGITS = 8;

function checksumOf(json: string): string {
  return createHash('sha256').update(json).digest('hex').slice(0, CHECKSUM_DIGITS);
}

function linesOf(changes: Iterable<JournalChange>): string {
  const texts = Array.from(changes, (change) => JSON.stringify(change));
  return texts.map((json) => `${checksumOf(json)} ${json}\n`).join('');
}

/** A value of null removes its key. It throws if the file is gone. */
export function appendToJournal(file: string, changes: readonly JournalChange[]): void {
  const descriptor = openSync(file, constants.O_WRONLY | constants.O_APPEND);
  try {
    appendFileSync(descriptor, linesOf(changes));
  } finally {
    closeSync(descriptor);
  }
}

export class JournalWriter {
  readonly #file: string;
  readonly #entries = new Map<string, unknown>();
  /** What the file lacks. Undefined if it has to be written anew. */
  #changes: JournalChange[] | undefined;
  #lines = 0;

  constructor(file: string) {
    this.#file = file;
  }

  get entries(): Entries {
    return this.#entries;
  }

  /** A value of null removes its key. Readers see the change after the next `write`. */
  set(key: string, value: unknown): void {
    if (value === null) this.#entries.delete(key);
    else this.#entries.set(key, value);
    this.#changes?.push([key, value]);
  }

  /** Whether it was written. If the disk is full, there is no file rather than a stale one. */
  write(): boolean {
    const draft = `${this.#file}.new`;
    try {
      if (!this.#append()) {
        writeFileSync(draft, `${randomBytes(8).toString('hex')}\n${linesOf(this.#entries)}`, { mode: 0o600 });
        renameSync(draft, this.#file);
        this.#lines = this.#entries.size;
      }
      this.#changes = [];
      return true;
    } catch {
      this.forget();
      for (const file of [draft, this.#file]) removeQuietly(file);
      return false;
    }
  }

  /** Makes the next `write` start a new file. */
  forget(): void {
    this.#changes = undefined;
  }

  #append(): boolean {
    const changes = this.#changes;
    if (!changes || this.#lines > 4 * this.#entries.size + SPARE_LINES) return false;
    try {
      if (changes.length > 0) appendToJournal(this.#file, changes);
      this.#lines += changes.length;
      return true;
    } catch {
      return false;
    }
  }
}

export function removeQuietly(file: string): void {
  try {
    rmSync(file, { force: true });
  } catch {
    // Whoever comes next tries again.
  }
}

export class JournalReader {
  readonly #file: string;
  readonly #isValid: (key: string, value: unknown) => boolean;
  /** Undefined once a line was damaged. */
  #entries: Map<string, unknown> | undefined;
  #edition = '';
  #offset = 0;

  constructor(file: string, isValid: (key: string, value: unknown) => boolean) {
    this.#file = file;
    this.#isValid = isValid;
  }

  /** Undefined if there is no such file, or if it is damaged. */
  read(): Entries | undefined {
    let descriptor: number;
    try {
      descriptor = openSync(this.#file, 'r');
    } catch {
      return undefined;
    }
    const bytesAt = (position: number, length: number): Buffer => {
      const bytes = Buffer.allocUnsafe(Math.max(length, 0));
      return bytes.subarray(0, readSync(descriptor, bytes, 0, bytes.length, position));
    };
    try {
      const edition = bytesAt(0, EDITION_BYTES).toString();
      if (edition !== this.#edition) {
        this.#edition = edition;
        this.#offset = EDITION_BYTES;
        this.#entries = new Map();
      }
      const added = bytesAt(this.#offset, fstatSync(descriptor).size - this.#offset);
      const whole = added.subarray(0, added.lastIndexOf(NEWLINE) + 1);
      this.#offset += whole.length;
      for (const line of whole.toString().split('\n').slice(0, -1)) this.#apply(line);
      return this.#entries;
    } finally {
      closeSync(descriptor);
    }
  }

  #apply(line: string): void {
    const json = line.slice(CHECKSUM_DIGITS + 1);
    const [key, value] = line.startsWith(checksumOf(json)) ? (JSON.parse(json) as JournalChange) : [];
    if (key !== undefined && value === null) this.#entries?.delete(key);
    else if (key !== undefined && this.#isValid(key, value)) this.#entries?.set(key, value);
    else this.#entries = undefined;
  }
}
