import type { Duplex } from 'node:stream';
import { messageOf } from '../../model/problem.ts';
import { type SpdyFrame, SpdyFrameReader, PING, pingFrame } from './spdy-frames.ts';
import { CUT, HARMLESS_BYTES } from './wire.ts';

export const SPDY_PROTOCOL = 'portforward.k8s.io';

/** The kubelet deals pings out to this many workers in turn, and the same workers hand data to the pod. */
const WORKERS = 5;
/** Beyond this, a server's pings go unanswered, so that answers cannot pile up for one that reads nothing. */
const MOST_UNSENT_BYTES = 1024 * 1024;
/** A session takes new pairs for this long: less than a load balancer lets it idle, and a revoked login soon counts. */
const REUSABLE_MS = 30_000;

/** The two streams of one TCP connection: errors on the pair's id, and data on that id plus 2. */
export interface Pair {
  receive(frame: SpdyFrame): void;
  heard(): void;
  fail(error: Error): void;
}

/**
 * One upgraded connection to a pod. The kubelet's SPDY has no flow control, so only pausing the socket holds a pod
 * back, and that stops every stream. So a session has one tenant at a time. It becomes free when the tenant's client
 * has left and pongs show that none of the kubelet's workers is stuck on its data.
 */
export class SpdySession {
  readonly #socket: Duplex;
  readonly #onFree: (session: SpdySession) => void;
  readonly #reader = new SpdyFrameReader();
  /** The tenant, and earlier ones that still wait for their target's last words. */
  readonly #pairs = new Map<number, Pair>();
  readonly #pausedBy = new Set<number>();
  readonly #rounds = new Map<number, { missing: number; readonly waiting: (() => void)[] }>();
  readonly #expiry = setTimeout(() => this.retire(), REUSABLE_MS).unref();
  #tenant: number | undefined;
  #nextPair = 1;
  #lastRound = 0;
  #hasWrittenSinceRound = true;
  /** Data for earlier tenants since the last one left. */
  #strayBytes = 0;
  #isRetired = false;

  constructor(socket: Duplex, onFree: (session: SpdySession) => void) {
    this.#socket = socket;
    this.#onFree = onFree;
    const cut = (): void => this.#fail(new Error(CUT));
    socket.on('end', cut).on('close', cut);
    if (socket.destroyed) process.nextTick(cut);
    socket.on('data', (chunk: Buffer) => this.#read(chunk));
  }

  get isOpen(): boolean {
    return !this.#socket.destroyed;
  }

  get isPaused(): boolean {
    return this.#pausedBy.size > 0;
  }

  get isReusable(): boolean {
    return this.isOpen && !this.#isRetired && !this.isPaused;
  }

  /** Makes the pair the tenant, and gives its id. */
  add(pair: Pair): number {
    const id = this.#nextPair;
    this.#nextPair += 4;
    this.#pairs.set(id, pair);
    this.#tenant = id;
    this.#socket.resume();
    return id;
  }

  /** The pair sends no more data, and expects little. */
  vacate(id: number): void {
    if (id !== this.#tenant) return;
    [this.#tenant, this.#strayBytes] = [undefined, 0];
    if (this.isPaused || this.#socket.writableLength > HARMLESS_BYTES) this.retire();
    if (this.isReusable) this.ping(() => this.isReusable && this.#onFree(this));
  }

  remove(id: number): void {
    this.#pairs.delete(id);
    this.vacate(id);
    this.resume(id);
    if (this.#isRetired) this.retire();
  }

  /** Takes no more pairs, and closes once the last is gone. */
  retire(): void {
    this.#isRetired = true;
    clearTimeout(this.#expiry);
    if (this.#pairs.size === 0) this.#socket.destroy();
  }

  /** `done` is also called if it fails. */
  write(pieces: readonly Buffer[], done?: () => void): void {
    this.#hasWrittenSinceRound = true;
    this.#socket.cork();
    for (const piece of pieces.slice(0, -1)) this.#socket.write(piece);
    this.#socket.write(pieces.at(-1) ?? Buffer.alloc(0), () => done?.());
    this.#socket.uncork();
  }

  /** Calls `answered` once the kubelet has taken all that was written. A client's pings have odd ids. */
  ping(answered: () => void): void {
    const running = this.#hasWrittenSinceRound ? undefined : this.#rounds.get(this.#lastRound);
    if (running) {
      running.waiting.push(answered);
      return;
    }
    const round = ++this.#lastRound;
    this.#rounds.set(round, { missing: WORKERS, waiting: [answered] });
    const ids = Array.from({ length: WORKERS }, (_, index) => 2 * (round * WORKERS + index) + 1);
    this.#socket.write(Buffer.concat(ids.map(pingFrame)));
    this.#hasWrittenSinceRound = false;
  }

  pause(id: number): void {
    this.#pausedBy.add(id);
    this.#socket.pause();
  }

  resume(id: number): void {
    if (this.#pausedBy.delete(id) && !this.isPaused) this.#socket.resume();
  }

  #fail(error: Error): void {
    this.#socket.destroy();
    this.retire();
    for (const pair of this.#pairs.values()) pair.fail(error);
  }

  #read(chunk: Buffer): void {
    this.#pairs.get(this.#tenant ?? 0)?.heard();
    let frames: SpdyFrame[] = [];
    try {
      frames = this.#reader.read(chunk);
    } catch (error) {
      this.#fail(new Error(`The API server does not keep to SPDY: ${messageOf(error)}.`));
    }
    for (const frame of frames) {
      if (frame.type === PING) this.#receivePing(frame.id);
      else this.#receive(frame);
    }
  }

  #receive(frame: SpdyFrame): void {
    const id = frame.id % 4 === 3 ? frame.id - 2 : frame.id;
    if (id !== this.#tenant && (this.#strayBytes += frame.payload.length) > HARMLESS_BYTES) this.retire();
    this.#pairs.get(id)?.receive(frame);
  }

  #receivePing(id: number): void {
    if (id % 2 === 0) {
      if (this.#socket.writableLength < MOST_UNSENT_BYTES) this.#socket.write(pingFrame(id));
      return;
    }
    const number = Math.floor(id / (2 * WORKERS));
    const round = this.#rounds.get(number);
    if (!round || --round.missing > 0) return;
    this.#rounds.delete(number);
    for (const answered of round.waiting) answered();
  }
}
