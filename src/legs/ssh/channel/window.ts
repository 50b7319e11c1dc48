const KIB = 1024;
const MIB = 1024 * KIB;

/** What a channel opens with, as in OpenSSH. */
export const SMALLEST_WINDOW = 2 * MIB;
/** sshd buffers up to a window for each channel, at a cost that grows faster than its size. */
export const LARGEST_WINDOW = 12 * MIB;
/** A small answer waits for the burst ahead of it, which is as long as the window. */
export const GIVING_WAY_WINDOW = MIB;
/** Refilling in small steps keeps nearly the whole window in flight. */
const SMALLEST_REFILL = 128 * KIB;
/** Round trips' worth of data to allow: enough to grow even when busy machines stretch the round trip. */
const HEADROOM = 3;
/** One slow round trip shrinks a window to no less than this share. */
const DECAY = 0.75;
/** Longer than the next answer can be held up by a full window. */
const GIVE_WAY_ROUND_TRIPS = 2 * HEADROOM;
/** Bulk data comes in fuller packets than this, and without pauses. */
const LARGEST_ANSWER = 8 * KIB;

/** What the windows of one SSH connection share. */
export interface PathEstimate {
  roundTripMs: number;
  /** How many small answers have arrived, on all channels. */
  answers: number;
}

/**
 * How much the peer may send on one channel. The window follows what the reader takes in one round trip,
 * so it grows on a long path, and stays small on a short one or for a reader that does not keep up.
 * It gives way while other channels exchange small messages, which would queue behind its data.
 */
export class ReceiveWindow {
  readonly #path: PathEstimate;
  #size = SMALLEST_WINDOW;
  /** What the peer may still send. */
  #credit = SMALLEST_WINDOW;
  #lastReceived = -Infinity;
  #sampleStart: number;
  #sampleBytes = 0;
  /** The path's count of answers if no other channel has had one during this sample. */
  #answersIfAlone: number;
  #givesWayUntil = -Infinity;

  constructor(path: PathEstimate, now: number) {
    this.#path = path;
    this.#sampleStart = now;
    this.#answersIfAlone = path.answers;
  }

  /** The peer ignores the window. As in OpenSSH, a tenth more is let pass. */
  get isOverrun(): boolean {
    return this.#credit < -SMALLEST_WINDOW / 10;
  }

  received(bytes: number, now: number): void {
    this.#credit -= bytes;
    this.#sampleBytes += bytes;
    if (bytes <= LARGEST_ANSWER && now - this.#lastReceived > this.#path.roundTripMs / 2) {
      this.#path.answers++;
      this.#answersIfAlone++;
    }
    this.#lastReceived = now;
  }

  /** The reader has taken all that was received. Returns how many more bytes to allow the peer. */
  drained(now: number): number {
    if (now - this.#sampleStart > this.#path.roundTripMs) this.#resize(now);
    const refill = this.#size - this.#credit;
    if (refill < SMALLEST_REFILL) return 0;
    this.#credit = this.#size;
    return refill;
  }

  #resize(now: number): void {
    const { roundTripMs, answers } = this.#path;
    const perRoundTrip = (this.#sampleBytes * roundTripMs) / (now - this.#sampleStart);
    if (answers !== this.#answersIfAlone) this.#givesWayUntil = now + GIVE_WAY_ROUND_TRIPS * roundTripMs;
    const wanted = Math.max(SMALLEST_WINDOW, DECAY * this.#size, HEADROOM * perRoundTrip);
    this.#size = now < this.#givesWayUntil ? GIVING_WAY_WINDOW : Math.floor(Math.min(LARGEST_WINDOW, wanted));
    this.#sampleStart = now;
    this.#sampleBytes = 0;
    this.#answersIfAlone = answers;
  }
}
