import type { Socket } from 'node:net';
import { Duplex } from 'node:stream';
import type { Done } from '../../../dial/link.ts';
import { lossProblem } from '../../../dial/delivery.ts';
import { JumphostError } from '../../../model/problem.ts';

/** Clients often send a few bytes as they close, such as TLS's alert, which no target waits for. */
const GOODBYE_BYTES = 256;
/** So many bytes with no answer are an upload, whose delivery is awaited even if the client has not ended it. */
const UPLOAD_BYTES = 8192;

/** One connection that a master carries. */
export interface Carried {
  /** The master writes the target's bytes into this. */
  readonly input: Socket;
  readonly output: Socket;
  /** The master is done with the connection, or is gone. The server closes a channel once it has passed its bytes on. */
  readonly closed: Promise<unknown>;
  close(): void;
}

/** A master that dies closes its sockets as if the target had. So an end counts only if the master answers after it. */
export class MasterStream extends Duplex {
  readonly #carried: Carried;
  readonly #checkMaster: () => Promise<unknown>;
  #hasSent = false;
  #hasReceived = false;
  /** Bytes that were written since the target last sent any. */
  #unanswered = 0;
  /** The last such bytes, also once they are answered: a target may answer before it has them all. */
  #lastUploadBytes = 0;
  /** The master takes no more, as happens once the target has ended its side. */
  #isRefused = false;

  constructor(carried: Carried, checkMaster: () => Promise<unknown>) {
    super({ allowHalfOpen: true });
    this.#carried = carried;
    this.#checkMaster = checkMaster;
    const { input, output } = carried;
    // It may be cut before its user listens, who then finds it destroyed.
    this.on('error', () => undefined).once('end', () => this.#failIfDropped());
    input.on('data', (chunk: Buffer) => {
      this.#hasReceived = true;
      if (!this.#isRefused) this.#unanswered = 0;
      if (!this.push(chunk)) input.pause();
    });
    input.on('error', (error) => input.readableEnded || this.destroy(error));
    input.on('end', () => {
      checkMaster().then(
        () => this.push(null),
        (error: unknown) => this.destroy(error as Error),
      );
    });
    // Linux fails a read if the peer closed with bytes unread.
    output.on('error', () => this.#noteRefusal()).resume();
  }

  get undelivered(): number {
    const isAwaited = this.destroyed && !this.closed && this.#awaitsDelivery;
    return this.writableLength + (isAwaited ? Math.max(1, this.#unanswered) : 0);
  }

  get #awaitsDelivery(): boolean {
    return !this.errored && this.#hasSent && (this.writableFinished || this.#unanswered >= UPLOAD_BYTES);
  }

  get #loss(): JumphostError | undefined {
    if (!this.#isRefused || this.#lastUploadBytes <= (this.#hasReceived ? GOODBYE_BYTES : 0))
      return undefined;
    const cause =
      "The target ended its side of a connection, after which ssh's ControlMaster sends it no more.";
    return new JumphostError(lossProblem(cause));
  }

  override _read(): void {
    this.#carried.input.resume();
  }

  override _write(bytes: Buffer, _encoding: BufferEncoding, done: Done): void {
    this.#hasSent = true;
    this.#lastUploadBytes = this.#unanswered += bytes.length;
    this.#carried.output.write(bytes, (error) => {
      if (error) this.#noteRefusal();
      done();
    });
  }

  override _final(done: Done): void {
    this.#carried.output.end(() => done());
  }

  override _destroy(error: Error | null, done: Done): void {
    const carried = this.#carried;
    const finish = (failure?: Error | null): void => {
      carried.output.destroy();
      carried.close();
      done(failure);
    };
    carried.input.destroy();
    if (!this.#awaitsDelivery) {
      finish(error);
      return;
    }
    carried.output.end();
    carried.closed.then(this.#checkMaster).then(() => finish(this.#loss), finish);
  }

  #noteRefusal(): void {
    this.#isRefused = true;
    this.#failIfDropped();
  }

  /** The target's own bytes are passed on first. */
  #failIfDropped(): void {
    if (this.readableEnded && this.#loss) this.destroy(this.#loss);
  }
}
