import type { Cancellation } from './cancellation.ts';
import { pause } from './deadline.ts';

/** Pauses that double up to a ceiling, with jitter so that parallel runs do not retry in step. */
export class Backoff {
  #nextMs: number;
  readonly #longestMs: number;

  constructor(firstMs = 100, longestMs = 2000) {
    this.#nextMs = firstMs;
    this.#longestMs = longestMs;
  }

  next(): number {
    const ms = this.#nextMs;
    this.#nextMs = Math.min(ms * 2, this.#longestMs);
    return ms * (0.75 + Math.random() / 4);
  }

  /** Rejects with the signal's reason. */
  pause(signal: Cancellation): Promise<void> {
    return pause(this.next(), signal);
  }
}
