import { Duplex } from 'node:stream';
import type { Stream } from '../../dial/link.ts';
import type { Problem } from '../../model/problem.ts';
import type { WebSocket } from '../../net/websocket.ts';
import { printable } from '../../system/printable.ts';

type Done = (error?: Error | null) => void;

/** What the AWS CLI sends at most. */
const MESSAGE_BYTES = 65_000;
const NORMAL_CLOSURE = 1000;

/** Raw bytes in binary messages. Ending it closes both directions, as SSH does when it hangs up. */
export class TunnelStream extends Duplex implements Stream {
  readonly diagnosis: Stream['diagnosis'];
  readonly #socket: WebSocket;

  /** `unreachable` makes the problem of a tunnel that led to no SSH server. */
  constructor(socket: WebSocket, unreachable: (what: string) => Problem) {
    super({ allowHalfOpen: false });
    this.#socket = socket;
    let closing = '';
    let hasReceived = false;
    this.diagnosis = {
      mayHoldSecrets: false,
      failure: () => Promise.resolve(closing && !hasReceived ? unreachable(closing) : undefined),
      timeoutProblem: () => unreachable('got no answer in time'),
      lastWords: () => (closing ? ` The endpoint ${closing}. It ends every tunnel after an hour.` : ''),
    };

    this.on('error', () => undefined);
    socket.on('message', (bytes: Buffer, isBinary) => {
      if (!isBinary || this.destroyed) return;
      hasReceived = true;
      if (!this.push(bytes)) socket.pause();
    });
    socket.on('close', (code, reason) => {
      if (this.destroyed) return;
      closing = `closed the tunnel (${printable(reason.toString()) || `code ${code}`})`;
      if (code === NORMAL_CLOSURE) this.push(null);
      else this.destroy(new Error(`the endpoint ${closing}`));
    });
    socket.resume();
  }

  override _read(): void {
    this.#socket.resume();
  }

  override _write(chunk: Buffer, _encoding: BufferEncoding, done: Done): void {
    let rest = chunk;
    for (; rest.length > MESSAGE_BYTES; rest = rest.subarray(MESSAGE_BYTES)) {
      this.#socket.send(rest.subarray(0, MESSAGE_BYTES));
    }
    // A failed write is followed by the socket's close, which says more.
    this.#socket.send(rest, () => done());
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
    // The endpoint answers the close once it has read all that came before.
    socket.once('close', (code) => done(code === NORMAL_CLOSURE ? null : new Error('the endpoint hung up')));
    socket.resume();
  }
}
