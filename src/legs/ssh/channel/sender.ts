import type { Writable } from 'node:stream';
import type { PathEstimate } from './window.ts';

const KIB = 1024;
const MIB = 1024 * KIB;

const IN_FLIGHT = { least: 48 * KIB, first: 128 * KIB, most: 32 * MIB };
/** How long data may queue on the path, besides one spare round trip. A small request waits about that long. */
const QUEUE_MS = 100;
const MOST_GROWTH = 4;
/** After a pause this long the path may be another, so what was learnt of it is forgotten. */
const FORGET_MS = 1000;
const PROBES_IN_FLIGHT = 4;
const MOST_UNPROBED = 512 * KIB;
/** A server that has not answered its first probe by then may never do so. */
const FIRST_ANSWER_MS = 5000;
/** What may wait in this process for the transport to take it. */
const TRANSPORT_BYTES = 2 * MIB;
/** A write of up to this size goes ahead of bulk data. */
const SMALL_WRITE = 4 * KIB;
/** Reads of this size that follow each other this closely mean that the way back is busy. */
const DOWNLOAD = { bytes: KIB, gapMs: 50 };

/** A channel, as the sender sees it. */
export interface PacketSource {
  /** Sends one packet if it can, and returns the number of bytes in it. */
  sendPacket(): number;
}

/**
 * Decides when the channels of one connection may send, and lets them take turns.
 *
 * Whatever is written waits behind all that was written before: a keepalive, a request for a channel, another
 * channel's data. The system's buffers hold many seconds of a slow link, and Node cannot shrink them. So a probe follows
 * every so many bytes, whose answer shows that they have arrived, and no more is sent than the path needs to stay busy.
 */
export class Sender {
  readonly #transport: Writable;
  readonly #path: PathEstimate;
  readonly #probe: (onAnswer: () => void) => void;
  /** In the order of their turns. */
  readonly #waiting = new Set<PacketSource>();
  #limit = IN_FLIGHT.first;
  #sent = 0;
  #probed = 0;
  #pinged = 0;
  #lastSource: PacketSource | undefined;
  #arrived = 0;
  #adaptedAt = Infinity;
  #isServing = false;
  #firstAnswer: NodeJS.Timeout | undefined;
  #lastReadAt = -Infinity;
  /** All the time so far in which data was coming in. */
  #downloadMs = 0;

  constructor(transport: Writable, path: PathEstimate, probe: (onAnswer: () => void) => void) {
    this.#transport = transport.on('drain', () => this.#serve());
    this.#path = path;
    this.#probe = probe;
  }

  /** `source` has so many bytes to send. */
  offer(source: PacketSource, bytes: number): void {
    if (this.#waiting.size === 0 && performance.now() - this.#adaptedAt > FORGET_MS) {
      this.#adaptedAt = Infinity;
      this.#setLimit(Math.min(this.#limit, IN_FLIGHT.first));
    }
    const goesAhead = bytes <= SMALL_WRITE && this.#waiting.size > 0 && this.#hasRoom(2 * this.#limit);
    if (goesAhead && this.#send(source) === bytes) return;
    this.#waiting.add(source);
    this.#serve();
  }

  noteRead(bytes: number, now: number): void {
    if (bytes < DOWNLOAD.bytes) return;
    if (now - this.#lastReadAt < DOWNLOAD.gapMs) this.#downloadMs += now - this.#lastReadAt;
    this.#lastReadAt = now;
  }

  #hasRoom(limit: number): boolean {
    return this.#sent - this.#arrived < limit && this.#transport.writableLength < TRANSPORT_BYTES;
  }

  #serve(): void {
    // A channel that completes a write may offer its next one at once.
    if (this.#isServing) return;
    this.#isServing = true;
    for (const source of this.#waiting) {
      if (!this.#hasRoom(this.#limit)) break;
      this.#waiting.delete(source);
      if (this.#send(source) > 0) this.#waiting.add(source);
    }
    this.#isServing = false;
  }

  #send(source: PacketSource): number {
    const bytes = source.sendPacket();
    if (bytes === 0) return 0;
    this.#sent += bytes;
    if (this.#sent - this.#probed >= this.#limit / PROBES_IN_FLIGHT) this.#sendProbe();
    else if (source !== this.#lastSource) this.#pingIfDue();
    this.#lastSource = source;
    return bytes;
  }

  /**
   * If a fast path suddenly slows, one channel's refills show that the server is alive. Channels that take turns are
   * each slow to earn one.
   */
  #pingIfDue(): void {
    if (this.#limit === Infinity || this.#sent - Math.max(this.#probed, this.#pinged) < MOST_UNPROBED) return;
    this.#pinged = this.#sent;
    this.#probe(() => undefined);
  }

  #sendProbe(): void {
    const [position, inFlight] = [this.#sent, this.#sent - this.#arrived];
    const [sentAt, downloadBefore] = [performance.now(), this.#downloadMs];
    this.#probed = position;
    this.#firstAnswer ??= setTimeout(() => this.#setLimit(Infinity), FIRST_ANSWER_MS).unref();
    this.#probe(() => {
      clearTimeout(this.#firstAnswer);
      const tookMs = performance.now() - sentAt;
      this.#arrived = position;
      this.#path.roundTripMs = Math.min(this.#path.roundTripMs, tookMs);
      // Time that the answer spent behind a download is no reason to send less.
      this.#adapt(inFlight, tookMs - (this.#downloadMs - downloadBefore));
    });
  }

  /** So many bytes took so long to arrive. */
  #adapt(bytes: number, tookMs: number): void {
    const allowedMs = 2 * this.#path.roundTripMs + QUEUE_MS;
    const fitting = bytes * Math.min(MOST_GROWTH, allowedMs / Math.max(tookMs, 1));
    // A quick answer to a few bytes does not show that more would have been too many.
    const wanted =
      tookMs > allowedMs ? fitting : Math.max(fitting, Math.min(this.#limit, IN_FLIGHT.most) / 2);
    this.#adaptedAt = performance.now();
    this.#setLimit(Math.min(IN_FLIGHT.most, Math.max(IN_FLIGHT.least, wanted)));
  }

  #setLimit(limit: number): void {
    this.#limit = limit;
    // A lower limit may leave no room for the bytes that would have brought the next probe.
    if (this.#sent - this.#probed >= limit) this.#sendProbe();
    this.#serve();
  }
}
