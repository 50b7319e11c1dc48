import { Duplex } from 'node:stream';
import type { Done, Stream } from '../../dial/link.ts';
import { JumphostError, type Problem } from '../../model/problem.ts';
import type { WebSocket } from '../../net/websocket.ts';
import { destroyWhenSilent } from '../cloud/half-close.ts';

const TAG = { connected: 1, resumed: 2, data: 4, ack: 7 } as const;
const NORMAL_CLOSURE = 1000;
/** The target's own close arrives as one of these. */
const ENDINGS = [NORMAL_CLOSURE, 4009, 4010];
const DATA_BYTES = 16_384;
/** The relay sends no more once about 1.5 MB is not acknowledged. */
const ACK_BYTES = 256 * 1024;
/** The most that is kept for a resume, and that is read ahead of a stalled reader. */
const WINDOW_BYTES = 4 * 1024 * 1024;
/** Fewer than SSH allows, so that a login inside is resumed before it gives up. */
const SILENT_PINGS = 2;
const GOODBYE_MS = 2000;

export interface Closing {
  readonly code: number;
  readonly reason: string;
}

export interface StreamOptions {
  readonly keepaliveMs: number;
  /** Gives the stream a new WebSocket with `attach`, or rejects. */
  resume(stream: IapStream, closing: Closing, signal: AbortSignal): Promise<void>;
  /** The problem of a connection that cannot go on. `what` completes "IAP ...". */
  lost(what: string): Problem;
}

/** Says goodbye without waiting for it. After a mere cut, the relay would keep the target's connection for a resume. */
export function hangUp(socket: WebSocket): void {
  socket.resume();
  socket.close(NORMAL_CLOSURE);
  setTimeout(() => socket.terminate(), GOODBYE_MS).unref();
}

/** One TCP connection through the relay. It outlives its WebSockets: each side keeps what the other has not acknowledged. */
export class IapStream extends Duplex implements Stream {
  sessionId = '';
  /** This and the other counts are payload bytes since the session began. */
  received = 0;
  readonly diagnosis: Stream['diagnosis'];
  readonly #options: StreamOptions;
  readonly #abandoned = new AbortController();
  /** Undefined until the relay has greeted, and during a resume. */
  #socket: WebSocket | undefined;
  /** The bytes from `#acknowledged` to `#sent`. */
  readonly #kept: Buffer[] = [];
  #sent = 0;
  #acknowledged = 0;
  /** What an answered ping shows the relay to have read, since nothing says how soon it acknowledges. */
  #seen = 0;
  #receivedAtAck = 0;
  #isReaderBehind = false;
  #hasTargetClosed = false;
  #pendingWrite: Done | undefined;
  /** Set while a destroyed stream still delivers its last bytes. */
  #pendingClose: Done | undefined;

  constructor(options: StreamOptions) {
    super({ allowHalfOpen: true });
    this.#options = options;
    const problem = (): Problem | undefined =>
      this.errored instanceof JumphostError ? this.errored.problem : undefined;
    this.diagnosis = {
      mayHoldSecrets: false,
      failure: () => Promise.resolve(problem()),
      timeoutProblem: () => options.lost('made the connection, and nothing came through it in time'),
      lastWords: () => ` ${problem()?.cause ?? ''}`.trimEnd(),
    };
    // It may be cut before its user listens, who then finds it destroyed.
    this.on('error', () => undefined);
  }

  get delivered(): number {
    return Math.max(this.#acknowledged, this.#seen);
  }

  get undelivered(): number {
    return this.writableLength + this.#sent - this.delivered;
  }

  /** Resolves once the relay has greeted on this socket. If it closes the socket first, resolves to how. */
  attach(socket: WebSocket): Promise<Closing | undefined> {
    const { keepaliveMs } = this.#options;
    let silentPings = 0;
    const probe = (): void => {
      if (socket.isPaused || socket !== this.#socket) return;
      if (++silentPings > SILENT_PINGS) socket.terminate();
      this.#acknowledge(1);
      this.#ping();
    };
    const timer = keepaliveMs > 0 ? setInterval(probe, keepaliveMs).unref() : undefined;
    return new Promise((resolve) => {
      socket.on('pong', (payload) => {
        silentPings = 0;
        this.#seen = Math.min(this.#sent, Number(payload.toString()) || 0);
      });
      socket.on('message', (message: Buffer) => {
        silentPings = 0;
        try {
          this.#onMessage(message, socket);
        } catch {
          this.#fail(new JumphostError(this.#options.lost('sent a message that breaks its protocol')));
          hangUp(socket);
        }
        if (socket === this.#socket) resolve(undefined);
      });
      socket.on('close', (code, reason) => {
        clearInterval(timer);
        const closing = { code, reason: reason.toString() };
        if (socket === this.#socket) this.#onClose(closing);
        resolve(closing);
      });
      socket.resume();
    });
  }

  /** Throws if the message is cut short, out of turn, or has an impossible count. Unknown tags are skipped. */
  #onMessage(message: Buffer, socket: WebSocket): void {
    const tag = message.readUInt16BE(0);
    const payload = (): Buffer => {
      if (message.readUInt32BE(2) !== message.length - 6) throw new RangeError('The length is wrong.');
      return message.subarray(6);
    };
    const greeting = this.sessionId ? TAG.resumed : TAG.connected;
    const expected: number[] = socket === this.#socket ? [TAG.data, TAG.ack] : [greeting];
    if (!Object.values<number>(TAG).includes(tag)) return;
    if (!expected.includes(tag)) throw new RangeError('The message is out of turn.');
    if (tag === TAG.data) this.#receive(payload());
    else if (tag === TAG.connected) this.sessionId = payload().toString();
    else this.#forgetUpTo(Number(message.readBigUInt64BE(2)));
    if (tag !== greeting) return;
    this.#socket = socket;
    this.#receivedAtAck = this.received;
    this.#send(this.#kept);
    if (this.destroyed) socket.close(NORMAL_CLOSURE);
  }

  #receive(bytes: Buffer): void {
    this.received += bytes.length;
    if (!this.destroyed) this.#isReaderBehind = !this.push(bytes);
    // A stalled reader holds the relay back by acknowledging nothing, so that the relay's own acks still arrive.
    if (!this.destroyed && this.readableLength > WINDOW_BYTES) this.#socket?.pause();
    this.#acknowledge(ACK_BYTES);
  }

  #acknowledge(leastBytes: number): void {
    if (this.#isReaderBehind || !this.#socket || this.received - this.#receivedAtAck < leastBytes) return;
    const message = Buffer.alloc(10);
    message.writeBigUInt64BE(BigInt(this.received), message.writeUInt16BE(TAG.ack));
    this.#receivedAtAck = this.received;
    this.#socket.send(message);
  }

  #ping(): void {
    this.#socket?.ping(String(this.#sent));
  }

  #forgetUpTo(count: number): void {
    if (count < this.#acknowledged || count > this.#sent) throw new RangeError('The count is impossible.');
    for (let first = this.#kept[0]; first && this.#acknowledged < count; first = this.#kept[0]) {
      const taken = Math.min(first.length, count - this.#acknowledged);
      this.#acknowledged += taken;
      if (taken === first.length) this.#kept.shift();
      else this.#kept[0] = first.subarray(taken);
    }
    this.#finishWrite();
  }

  /** Also with nothing to send, as after a resume that acknowledged everything, a waiting write may go on. */
  #send(pieces: readonly Buffer[]): void {
    const written = (): void => this.#finishWrite();
    for (const [index, piece] of pieces.entries()) {
      const message = Buffer.allocUnsafe(6 + piece.length);
      piece.copy(message, message.writeUInt32BE(piece.length, message.writeUInt16BE(TAG.data)));
      // A failed write is followed by the socket's close.
      this.#socket?.send(message, index === pieces.length - 1 ? written : undefined);
    }
    this.#finishWrite();
  }

  /** Takes the next write once the window and the socket have room. */
  #finishWrite(): void {
    const isFull =
      this.#sent - this.#acknowledged >= WINDOW_BYTES ||
      (this.#socket?.bufferedAmount ?? Infinity) > ACK_BYTES;
    if (isFull && !this.#hasTargetClosed) return;
    const done = this.#pendingWrite;
    this.#pendingWrite = undefined;
    done?.();
  }

  #onClose(closing: Closing): void {
    this.#socket = undefined;
    const hasEnded = ENDINGS.includes(closing.code);
    // What a lost socket has read may be lost with it. An answer to this side's close confirms everything.
    if (!hasEnded) this.#seen = 0;
    else if (this.destroyed && closing.code === NORMAL_CLOSURE) this.#seen = this.#sent;
    if (this.destroyed && (hasEnded || this.undelivered === 0 || !this.#pendingClose)) {
      this.#endClose(
        this.undelivered === 0
          ? null
          : new JumphostError(this.#options.lost('could not write the last bytes')),
      );
    } else if (hasEnded) {
      this.#hasTargetClosed = true;
      this.#finishWrite();
      this.once('end', () => this.destroy()).push(null);
    } else {
      this.#options
        .resume(this, closing, this.#abandoned.signal)
        .catch((error: unknown) => this.#fail(error as Error));
    }
  }

  #fail(error: Error): void {
    this.#endClose(error);
    this.destroy(error);
  }

  #endClose(error: Error | null): void {
    const done = this.#pendingClose;
    this.#pendingClose = undefined;
    done?.(error);
  }

  /** Gives up at once, also what a destroyed stream was still delivering. */
  abandon(): void {
    this.#abandoned.abort();
    if (this.#socket) hangUp(this.#socket);
    if (!this.destroyed || this.#pendingClose)
      this.#fail(new JumphostError(this.#options.lost('was left before the connection ended')));
  }

  override _read(): void {
    this.#isReaderBehind = false;
    this.#socket?.resume();
    this.#acknowledge(ACK_BYTES);
  }

  override _write(chunk: Buffer, _encoding: BufferEncoding, done: Done): void {
    const pieces: Buffer[] = [];
    for (let at = 0; at < chunk.length; at += DATA_BYTES) pieces.push(chunk.subarray(at, at + DATA_BYTES));
    this.#sent += chunk.length;
    this.#pendingWrite = done;
    if (!this.#hasTargetClosed) this.#kept.push(...pieces);
    this.#send(pieces);
  }

  override _writev(chunks: { chunk: Buffer }[], done: Done): void {
    this._write(Buffer.concat(chunks.map(({ chunk }) => chunk)), 'binary', done);
  }

  override _final(done: Done): void {
    this.#ping();
    destroyWhenSilent(this, () => this.received);
    done();
  }

  override _destroy(error: Error | null, done: Done): void {
    if (error || !this.writableFinished || this.#hasTargetClosed || this.undelivered === 0) {
      this.abandon();
      done(error);
      return;
    }
    // The relay answers the close once it has read all that came before.
    this.#pendingClose = done;
    this._read();
    this.#socket?.close(NORMAL_CLOSURE);
  }
}
