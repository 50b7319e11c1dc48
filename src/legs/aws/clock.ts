import type { HttpAnswer } from '../../net/http.ts';

/** AWS refuses a signature whose time is five minutes off. Its SDKs sign again from four. */
const TOO_FAR_MS = 240_000;

/** AWS's time, as its last answer gave it. Until there is one, this machine's. */
export class AwsClock {
  #offsetMs = 0;

  get offsetMs(): number {
    return this.#offsetMs;
  }

  now(): number {
    return Date.now() + this.#offsetMs;
  }

  /** An answer with an `Age` comes from a cache, and has the time when it was stored. */
  setBy({ headers }: HttpAnswer): void {
    const time = Date.parse(headers.date ?? '');
    if (!Number.isNaN(time) && headers.age === undefined) this.#offsetMs = time - Date.now();
  }

  /** Whether a request that was signed with that offset has failed for its time. */
  hasMovedFrom(offsetMs: number): boolean {
    return Math.abs(this.#offsetMs - offsetMs) >= TOO_FAR_MS;
  }
}
