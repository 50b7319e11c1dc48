import { Duplex } from 'node:stream';
import type { Done, Stream } from '../../dial/link.ts';
import type { Problem } from '../../model/problem.ts';
import type { WebSocket } from '../../net/websocket.ts';
import { quoted } from '../../system/redact.ts';

const NORMAL_CLOSURE = 1000;
const NO_CODE = 1005;

export interface WebSocketTunnel {
  /** What messages call the far end, such as `endpoint`. */
  readonly peer: string;
  readonly messageBytes: number;
  /** To be kept out of the far end's words. */
  readonly secrets: readonly string[];
  /** A sentence on why such tunnels get lost. */
  readonly whyLost: string;
  /** Makes the problem of a tunnel that led to no server. `what` completes "The endpoint ...". */
  unreachable(what: string): Problem;
}

/** Raw bytes in binary messages. Ending it closes both directions, as SSH does when it hangs up. */
export class WebSocketStream extends Duplex implements Stream {
  readonly diagnosis: NonNullable<Stream['diagnosis']>;
  receivedBytes = 0;
  /** Resolves at the first byte, or with the problem if the tunnel ends before one. */
  readonly firstByte: Promise<Problem | undefined>;
  readonly #socket: WebSocket;
  readonly #messageBytes: number;
  /** Bytes that were written after the far end had closed. */
  #dropped = 0;

  constructor(socket: WebSocket, tunnel: WebSocketTunnel) {
    super({ allowHalfOpen: false });
    this.#socket = socket;
    this.#messageBytes = tunnel.messageBytes;
    let closing = '';
    let settle: (problem?: Problem) => void = () => undefined;
    this.firstByte = new Promise((resolve) => (settle = resolve));
    this.diagnosis = {
      mayHoldSecrets: false,
      failure: () => (closing ? this.firstByte : Promise.resolve(undefined)),
      timeoutProblem: () => tunnel.unreachable('got no answer in time'),
      lastWords: () => (closing ? ` The ${tunnel.peer} ${closing}. ${tunnel.whyLost}` : ''),
    };
    const end = (what: string, code?: number): void => {
      if (this.destroyed) return;
      settle(tunnel.unreachable((closing = what)));
      if (isOrderly(code)) this.push(null);
      else this.destroy(new Error(`the ${tunnel.peer} ${what}`));
    };

    this.on('error', () => undefined);
    socket.on('message', (bytes: Buffer, isBinary) => {
      if (!isBinary || this.destroyed) return;
      if (this.receivedBytes === 0) settle();
      this.receivedBytes += bytes.length;
      if (!this.push(bytes)) socket.pause();
    });
    socket.on('error', (error) => end(`broke the tunnel off (${error.message})`));
    socket.on('close', (code, reason) =>
      end(`closed the tunnel (${quoted(reason.toString(), tunnel.secrets) || `code ${code}`})`, code),
    );
    socket.resume();
  }

  get undelivered(): number {
    return this.writableLength + this.#dropped;
  }

  /** Unlike `destroy`, it also ends a close that is waiting for its answer. */
  abort(): void {
    this.destroy();
    this.#socket.terminate();
  }

  override _read(): void {
    this.#socket.resume();
  }

  override _write(chunk: Buffer, _encoding: BufferEncoding, done: Done): void {
    let rest = chunk;
    for (; rest.length > this.#messageBytes; rest = rest.subarray(this.#messageBytes)) {
      this.#socket.send(rest.subarray(0, this.#messageBytes));
    }
    if (rest.length === 0) {
      done();
      return;
    }
    // A failed write is followed by the socket's close, which says more.
    this.#socket.send(rest, (error) => {
      if (error) this.#dropped += chunk.length;
      done();
    });
  }

  override _writev(chunks: { chunk: Buffer }[], done: Done): void {
    this._write(Buffer.concat(chunks.map(({ chunk }) => chunk)), 'binary', done);
  }

  override _final(done: Done): void {
    this.#socket.close(NORMAL_CLOSURE);
    done();
  }

  override _destroy(error: Error | null, done: Done): void {
    const socket = this.#socket;
    if (error || !this.writableFinished || socket.readyState === socket.CLOSED) {
      socket.terminate();
      done(error);
      return;
    }
    // The far end answers the close once it has read all that came before.
    socket.once('close', (code) => done(isOrderly(code) ? null : new Error('the far end hung up')));
    socket.close(NORMAL_CLOSURE);
    socket.resume();
  }
}

function isOrderly(code: number | undefined): boolean {
  return code === NORMAL_CLOSURE || code === NO_CODE;
}
