import { setTimeout as sleep } from 'node:timers/promises';

const SLICE_BYTES = 4096;
/** A timer that fires late may be made up for by this much. */
const CATCH_UP_MS = 20;

/** One direction of a slow link, which all of its connections share. */
export class Bottleneck {
  bytesPerSecond = Infinity;
  #freeAt = 0;

  /** Hands `chunk` on in slices, each at its time. */
  async carry(chunk: Buffer, deliver: (slice: Buffer) => void): Promise<void> {
    for (let start = 0; start < chunk.length; start += SLICE_BYTES) {
      const [slice, now] = [chunk.subarray(start, start + SLICE_BYTES), performance.now()];
      this.#freeAt = Math.max(this.#freeAt, now - CATCH_UP_MS) + (1000 * slice.length) / this.bytesPerSecond;
      if (this.#freeAt > now) await sleep(this.#freeAt - now);
      deliver(slice);
    }
  }
}
