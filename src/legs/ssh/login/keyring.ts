import type { Attempt } from '../../../dial/attempt.ts';
import type { Person } from '../../../dial/person.ts';
import { MOST_TRIES, TRY_AGAIN } from '../../../model/questions.ts';
import { Serial } from '../../../system/serial.ts';
import { KeyError } from '../keys/key-text.ts';
import { type KeyPair, parseKey, type StoredKey } from '../keys/private-key.ts';

/** A before_connect_command may write a new key for every dial. */
const MAX_REMEMBERED = 256;

const SLOW_KEY_REMEDY =
  'Raise connect_timeout, add the key to the agent in place of giving its passphrase, or make it ' +
  'quicker to open with "ssh-keygen -p -a 16 -f KEY".';

/** An encrypted key whose passphrase nobody gave. The message is a clause about the key. */
export class LockedError extends Error {}

/** Keys by their text, so that each is decrypted, and its passphrase asked, only once. */
export class Keyring {
  readonly #person: Person;
  readonly #unlocked = new Map<string, KeyPair>();
  readonly #askedInVain = new Map<string, Error>();
  /** Paths that are dialled at once take turns, and the later ones find the key open. */
  readonly #unlocking = new Serial();
  readonly #asking = new Serial();

  constructor(person: Person) {
    this.#person = person;
  }

  read(text: string): StoredKey {
    const pair = this.#unlocked.get(text);
    return pair ? { state: 'open', ...pair } : parseKey(text);
  }

  /** Throws KeyError. */
  async unlock(text: string, passphrase: string, label: string, attempt: Attempt): Promise<KeyPair> {
    const key = this.read(text);
    if (key.state === 'open') return key;
    if (key.state !== 'encrypted') throw new KeyError('not-a-key', 'it holds no private key');
    const unlocking = this.#unlocking.run(async () => {
      const pair = this.#unlocked.get(text) ?? (await unlockLeniently(key, passphrase, attempt.signal));
      if (this.#unlocked.size === MAX_REMEMBERED) this.#unlocked.clear();
      this.#unlocked.set(text, pair);
      return pair;
    });
    const task = `decrypting ${label}, whose passphrase is hashed ${key.rounds} times`;
    return attempt.workHere(task, SLOW_KEY_REMEDY, () => unlocking);
  }

  /** Throws LockedError or KeyError. */
  unlockByAsking(text: string, label: string, attempt: Attempt): Promise<KeyPair> {
    return attempt.until(
      this.#asking.run(async () => {
        const known = this.#unlocked.get(text) ?? this.#askedInVain.get(text);
        if (known instanceof Error) throw known;
        if (known) return known;
        // If nobody is there now, a later run may have a terminal.
        const isAnybodyThere = this.#person.canBeAsked;
        try {
          return await this.#askAndUnlock(text, label, attempt);
        } catch (error) {
          attempt.signal.throwIfAborted();
          if (isAnybodyThere) this.#askedInVain.set(text, error as Error);
          throw error;
        }
      }),
    );
  }

  async #askAndUnlock(text: string, label: string, attempt: Attempt): Promise<KeyPair> {
    for (let tries = 1; ; tries++) {
      attempt.signal.throwIfAborted();
      const answer = await this.#person.ask(
        `${tries > 1 ? TRY_AGAIN : ''}Enter passphrase for key '${label}': `,
        attempt,
      );
      if ('lacking' in answer)
        throw new LockedError(`it is encrypted, no passphrase fits, and ${answer.lacking}`);
      try {
        return await this.unlock(text, answer.text, label, attempt);
      } catch (error) {
        if (!isWrongPassphrase(error)) throw error;
      }
      // As with ssh, an empty answer passes over the key.
      if (tries === MOST_TRIES || answer.text === '' || !this.#person.typesAnswers)
        throw new LockedError('it is encrypted, and the passphrase that was entered is wrong');
    }
  }
}

export function isWrongPassphrase(error: unknown): boolean {
  return error instanceof KeyError && error.kind === 'wrong-passphrase';
}

/** A passphrase read with file() ends in a line break that is no part of it. */
async function unlockLeniently(
  key: StoredKey & { readonly state: 'encrypted' },
  passphrase: string,
  signal: AbortSignal,
): Promise<KeyPair> {
  const line = passphrase.replace(/\r?\n$/, '');
  try {
    return await key.unlock(line, signal);
  } catch (error) {
    if (line === passphrase || !isWrongPassphrase(error)) throw error;
    return key.unlock(passphrase, signal);
  }
}
