import { dataHeader, type SpdyFrame, resetFrame, RST_STREAM, SYN_REPLY, synStream } from './spdy-frames.ts';
import type { SpdySession } from './spdy-session.ts';
import type { PodWire, WireListener } from './wire.ts';

/** The kubelet queues 50 frames for a slow pod, whatever their size. */
const SENT_FRAME_BYTES = 64 * 1024;

/**
 * A pair of SPDY streams, as kubectl opens them. The kubelet skips empty data, so no ping can confirm a dial before
 * the client has sent something.
 */
export class SpdyWire implements PodWire {
  /** Resolves once the kubelet has accepted both streams, or the connection is over. */
  readonly accepted: Promise<void>;
  readonly #session: SpdySession;
  readonly #port: number;
  readonly #unanswered = new Set<number>();
  readonly #unfinished = new Set<number>();
  #accept = (): void => undefined;
  #errors = 0;
  #data = 0;
  #isClosed = false;

  constructor(session: SpdySession, port: number) {
    this.#session = session;
    this.#port = port;
    this.accepted = new Promise((resolve) => (this.#accept = resolve));
  }

  get isOpen(): boolean {
    return !this.#isClosed && this.#session.isOpen;
  }

  get isPaused(): boolean {
    return this.#session.isPaused;
  }

  start(listener: WireListener): void {
    const errors = this.#session.add({
      receive: (frame) => this.#receive(frame, listener),
      heard: () => listener.heard(),
      fail: (error) => listener.closed(error),
    });
    [this.#errors, this.#data] = [errors, errors + 2];
    for (const streams of [this.#unanswered, this.#unfinished]) streams.add(errors).add(this.#data);
    const headers = { port: String(this.#port), requestid: String(errors) };
    this.#session.write([
      synStream(errors, { ...headers, streamtype: 'error' }),
      synStream(this.#data, { ...headers, streamtype: 'data' }),
    ]);
  }

  send(chunks: readonly Buffer[], done: () => void): void {
    const pieces: Buffer[] = [];
    for (const chunk of this.#isClosed ? [] : chunks) {
      for (let start = 0; start < chunk.length; start += SENT_FRAME_BYTES) {
        const piece = chunk.subarray(start, start + SENT_FRAME_BYTES);
        pieces.push(dataHeader(this.#data, piece.length), piece);
      }
    }
    this.#session.write(pieces, done);
  }

  /** The runtime passes no half-close on: it closes the whole connection a second later. */
  sendEnd(): void {
    this.#session.write([dataHeader(this.#data, 0, true)]);
  }

  ping(answered: () => void): void {
    this.#session.ping(answered);
  }

  pause(): void {
    if (!this.#isClosed) this.#session.pause(this.#errors);
  }

  resume(): void {
    this.#session.resume(this.#errors);
  }

  vacate(): void {
    this.#session.vacate(this.#errors);
  }

  close(): void {
    if (this.#isClosed) return;
    this.#isClosed = true;
    // Without an answer, the session may be dead.
    if (this.#unanswered.size > 0) this.#session.retire();
    this.#session.write([resetFrame(this.#data), resetFrame(this.#errors)]);
    this.#session.remove(this.#errors);
    this.#accept();
  }

  #receive({ type, id, isLast, payload }: SpdyFrame, listener: WireListener): void {
    listener.heard();
    if (!this.#unfinished.has(id)) return;
    if (type === RST_STREAM) listener.closed(new Error('The kubelet reset the connection.'));
    if (type !== undefined && type !== SYN_REPLY) return;
    if (type === SYN_REPLY) {
      this.#unanswered.delete(id);
      if (this.#unanswered.size === 0) this.#accept();
    } else if (payload.length > 0) {
      if (id === this.#data) listener.data(payload);
      else listener.reported(payload.toString());
    }
    if (!isLast || this.#isClosed) return;
    // The data also ends before a failure is reported, so only the end of both streams is a clean one.
    this.#unfinished.delete(id);
    if (this.#unfinished.size > 0) return;
    this.close();
    listener.closed();
  }
}
