import type { Attempt } from '../../../dial/attempt.ts';
import type { Person } from '../../../dial/person.ts';
import { LIMITS } from '../../../model/limits.ts';
import { printableLines, quoteLines } from '../../../system/printable.ts';
import { redact, SHORTEST_SECRET } from '../../../system/redact.ts';

/** A login that stands still for this long is taken to wait for a person. */
const PATIENCE_MS = 1000;
const MAX_MESSAGES = 1000;

export const LINK = /\bhttps?:\/\/\S+/gi;

export function hasLink(text: string): boolean {
  return text.search(LINK) !== -1;
}

interface Words {
  readonly kind: 'banner' | 'instructions';
  readonly text: string;
}

/**
 * What a server says to the user during one login. All of it is kept for the error, and passed to whoever
 * watches the dial. A person is shown it only if the login stands still, so a legal notice opens no window.
 */
export class ServerWords {
  readonly #speaker: string;
  readonly #person: Person;
  readonly #attempt: Attempt;
  readonly #secrets: string[] = [];
  #said: Words[] = [];
  /** What may be the reason for a wait. */
  #current: Words[] = [];
  #waitingSince: number | undefined;
  #notice: { readonly text: string; readonly close: () => void } | undefined;

  constructor(speaker: string, person: Person, attempt: Attempt) {
    this.#speaker = speaker;
    this.#person = person;
    this.#attempt = attempt;
  }

  get wereShown(): boolean {
    return this.#notice !== undefined;
  }

  get holdLink(): boolean {
    return this.#current.some(({ text }) => hasLink(text));
  }

  /** A paragraph to append to a problem's cause. */
  get transcript(): string {
    return this.#said.length === 0 ? '' : `\n\nThe server said:\n\n${quoteLines(join(this.#said))}`;
  }

  /** The server has been told this, and might repeat it. */
  hide(secret: string): void {
    if (secret.length >= SHORTEST_SECRET) this.#secrets.push(secret);
  }

  withoutSecrets(text: string): string {
    return this.#secrets.length === 0 ? text : redact(text, this.#secrets);
  }

  hear(kind: Words['kind'], raw: string): void {
    const text = printableLines(this.withoutSecrets(raw), LIMITS.serverWordsChars);
    // A server that polls for an approval may repeat itself.
    if (text === '' || this.#current.some((words) => words.text === text)) return;
    this.#said = newest([...this.#said, { kind, text }]);
    this.#current = newest([...this.#current, { kind, text }]);
    this.#attempt.heard(text);
  }

  /** For a question to show. Banners stay out of it, since scripts tell questions apart by their words. */
  takeInstructions(): string {
    const instructions = this.#current.filter(({ kind }) => kind === 'instructions');
    this.#current = this.#current.filter(({ kind }) => kind === 'banner');
    return join(instructions);
  }

  /** Wraps each wait for the server, or for the answer to its question. */
  async showDuring<T>(wait: Promise<T>): Promise<T> {
    this.#waitingSince ??= performance.now();
    const timer = setTimeout(() => this.#show(), this.#waitingSince + PATIENCE_MS - performance.now());
    try {
      return await wait;
    } finally {
      clearTimeout(timer);
    }
  }

  /** The server has answered, so nothing that it said was holding the login up. A link may yet do so. */
  loginMovedOn(): void {
    this.#waitingSince = undefined;
    this.#current = this.#current.filter(({ text }) => hasLink(text));
  }

  /** Likewise, but earlier instructions lead up to the question. */
  questionCame(): void {
    this.#waitingSince = undefined;
    this.#current = this.#current.filter(({ kind, text }) => kind === 'instructions' || hasLink(text));
  }

  close(): void {
    this.#notice?.close();
  }

  #show(): void {
    const text = join(this.#current);
    this.#waitingSince = performance.now();
    if (text === '' || text === this.#notice?.text || !this.#person.canBeAsked) return;
    this.close();
    this.#notice = { text, close: this.#person.show(attributed(this.#speaker, text)) };
  }
}

/** The hop comes first and each line is marked, so that a server cannot pose as a question about a local key. */
export function attributed(speaker: string, text: string): string {
  return text.includes('\n') ? `(${speaker}) says:\n${quoteLines(text)}` : `(${speaker}) ${text}`;
}

function join(words: readonly Words[]): string {
  return words.map(({ text }) => text).join('\n');
}

function newest(words: readonly Words[]): Words[] {
  let room: number = LIMITS.serverWordsChars;
  const lastTooOld = words.findLastIndex(({ text }) => (room -= text.length) < 0);
  return words.slice(Math.min(lastTooOld + 1, words.length - 1)).slice(-MAX_MESSAGES);
}
