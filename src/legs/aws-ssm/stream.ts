import { Duplex } from 'node:stream';
import type { Done, Stream } from '../../dial/link.ts';
import { JumphostError, type Problem } from '../../model/problem.ts';

/** Each stream has one piece queued at a time, so a bulk upload delays the others by no more than this. */
const PIECE_BYTES = 16 * 1024;

export interface SsmWire {
  /** `taken` gets the number of the message that carries the last of the bytes. */
  write(bytes: Buffer, taken: (sequence: number) => void): void;
  /** At most how many bytes are still on their way in the messages up to that one. */
  bytesInFlight(sequence: number): number;
  /** The stream is gone. `confirmed` is for one whose bytes are all to arrive, and gets the reason if they did not. */
  release(confirmed?: Done): void;
  /** Why nothing may have come yet. */
  silence(): Problem;
}

/** One connection in a session. */
export class SessionStream extends Duplex implements Stream {
  /** When data last came, or the client half-closed. */
  activeAt = performance.now();
  isClosedByPeer = false;
  readonly #wire: SsmWire;
  #problem: Problem | undefined;
  #takenBytes = 0;
  #lastSequence = -1;
  /** How much of the current write is taken. */
  #takenOfWrite = 0;
  /** Bytes that were written after the peer had closed. */
  #dropped = 0;

  readonly diagnosis: Stream['diagnosis'] = {
    mayHoldSecrets: false,
    failure: () => Promise.resolve(this.#problem),
    timeoutProblem: () => this.#wire.silence(),
    lastWords: () => (this.#problem ? ` ${this.#problem.cause}` : ''),
  };

  constructor(wire: SsmWire) {
    super({ allowHalfOpen: true });
    this.#wire = wire;
    // It may be cut before its user listens, who then finds it destroyed.
    this.on('error', () => undefined);
  }

  get undelivered(): number {
    const inFlight = this.isClosedByPeer ? 0 : this.#wire.bytesInFlight(this.#lastSequence);
    return this.writableLength - this.#takenOfWrite + this.#dropped + Math.min(this.#takenBytes, inFlight);
  }

  receive(bytes: Buffer): void {
    if (this.destroyed || this.isClosedByPeer) return;
    this.activeAt = performance.now();
    this.push(bytes);
  }

  /** What was received is complete and is still delivered. Nothing more can be sent. */
  closeFromPeer(): void {
    if (this.isClosedByPeer) return;
    this.isClosedByPeer = true;
    this.once('end', () => this.destroy()).push(null);
  }

  fail(problem: Problem): void {
    this.#problem ??= problem;
    this.destroy(new JumphostError(problem));
  }

  override _read(): void {
    // The session watches how much is unread.
  }

  override _write(chunk: Buffer, encoding: BufferEncoding, done: Done): void {
    if (this.destroyed) return;
    const piece = chunk.subarray(this.#takenOfWrite, this.#takenOfWrite + PIECE_BYTES);
    if (piece.length === 0 || this.isClosedByPeer) {
      this.#dropped += chunk.length - this.#takenOfWrite;
      this.#takenOfWrite = 0;
      done();
      return;
    }
    this.#wire.write(piece, (sequence) => {
      this.#lastSequence = sequence;
      this.#takenBytes += piece.length;
      this.#takenOfWrite += piece.length;
      this._write(chunk, encoding, done);
    });
  }

  override _writev(chunks: { chunk: Buffer }[], done: Done): void {
    this._write(Buffer.concat(chunks.map(({ chunk }) => chunk)), 'binary', done);
  }

  override _final(done: Done): void {
    this.activeAt = performance.now();
    done();
  }

  override _destroy(error: Error | null, done: Done): void {
    const awaitsPeer = !error && this.writableFinished && this.#takenBytes > 0 && !this.isClosedByPeer;
    this.#wire.release(awaitsPeer ? done : undefined);
    if (!awaitsPeer) done(error);
  }
}
