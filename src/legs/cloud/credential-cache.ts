import type { Attempt } from '../../dial/attempt.ts';
import { SharedWork } from '../../dial/shared-work.ts';

/** Credentials serve only for a request that is sent at once, so a minute is enough. */
const RENEW_BEFORE_MS = 60_000;

/** Fetches credentials when there are none or they are about to expire, once for all who ask meanwhile. */
export class CredentialCache<Credentials extends { readonly expiration?: Date }> {
  readonly #fetching: SharedWork<Credentials>;
  readonly #clock: { now(): number };
  #current: Credentials | undefined;
  #renewAt = 0;

  constructor(limitMs: number, clock: { now(): number }, fetch: (attempt: Attempt) => Promise<Credentials>) {
    this.#clock = clock;
    this.#fetching = new SharedWork(limitMs, async (attempt) => {
      const fetched = await fetch(attempt);
      const expiresAt = fetched.expiration?.getTime() || Infinity;
      this.#renewAt = expiresAt - Math.min(RENEW_BEFORE_MS, (expiresAt - clock.now()) / 2);
      return (this.#current = fetched);
    });
  }

  async get(attempt: Attempt): Promise<Credentials> {
    return this.#current && this.#clock.now() < this.#renewAt ? this.#current : this.#fetching.join(attempt);
  }

  /** The cloud did not take them. A file or a process may have newer ones. */
  drop(credentials: Credentials): void {
    if (this.#current === credentials) this.#current = undefined;
  }
}
