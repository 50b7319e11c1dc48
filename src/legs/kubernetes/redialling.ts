import { Duplex } from 'node:stream';
import { ForwardingFailed, type PortForward } from './port-forward.ts';

/** Gives a connection whose dial seems to have worked. On a busy node, its failure may still be reported later. */
type Redial = (signal: AbortSignal) => Promise<PortForward>;

/**
 * A connection whose dial in the pod may yet fail. Then no program has seen the client's first write, so it is
 * sent again on another connection. Later writes wait until the first was taken, so no more is ever kept.
 */
export class Redialling extends Duplex {
  readonly #closing = new AbortController();
  #stream: PortForward;
  /** Undefined while it runs, and once the dial is known to have worked. */
  #redial: Redial | undefined;
  #replacing: Promise<void> | undefined;
  #firstWrite: Buffer | undefined;
  #hasEnded = false;
  #hasLaterWrites = false;
  #finish: (() => void) | undefined;

  constructor(stream: PortForward, redial: Redial) {
    super();
    this.#stream = stream;
    this.#redial = redial;
    this.on('error', () => undefined).once('end', () => this.destroy());
    this.#listen();
  }

  get undelivered(): number {
    return this.writableLength + this.#stream.bytesAwaitingPong;
  }

  override _writev(chunks: { chunk: Buffer }[], done: () => void): void {
    const buffers = chunks.map(({ chunk }) => chunk);
    if (this.#redial && !this.#firstWrite) {
      this.#firstWrite = Buffer.concat(buffers);
      this.#pass([this.#firstWrite], done);
    } else if (this.#redial ?? this.#replacing) void this.#settled().then(() => this.#pass(buffers, done));
    else this.#pass(buffers, done);
  }

  override _final(done: () => void): void {
    this.#hasEnded = true;
    this.#finish = done;
    if (!this.#replacing) this.#stream.end();
  }

  override _read(): void {
    this.#stream.resume();
  }

  override _destroy(error: Error | null, done: (error: Error | null) => void): void {
    if (this.#replacing) this.#closing.abort();
    this.#redial = undefined;
    this.#stream.destroy();
    done(error);
  }

  /** A write that fails shows as the stream's error or end. */
  #pass(buffers: Buffer[], done: () => void): void {
    const stream = this.#stream;
    stream.cork();
    buffers.forEach((buffer, index) =>
      stream.write(buffer, index === buffers.length - 1 ? (): void => done() : undefined),
    );
    stream.uncork();
  }

  #listen(): void {
    const stream = this.#stream;
    stream.on('data', (chunk: Buffer) => {
      this.#redial = this.#firstWrite = undefined;
      if (!this.push(chunk)) stream.pause();
    });
    stream.once('end', () => this.push(null)).on('error', (error) => this.#recover(error));
    stream.once('close', () => {
      if (!stream.errored && !stream.readableEnded) this.destroy();
    });
    stream.once('finish', () => {
      this.#finish?.();
      this.#finish = undefined;
    });
    if (stream.errored) this.#recover(stream.errored);
  }

  async #settled(): Promise<void> {
    this.#hasLaterWrites = true;
    if (this.#redial) await this.#stream.taken();
    if (this.#stream.errored) this.#recover(this.#stream.errored);
    this.#redial = this.#firstWrite = undefined;
    await this.#replacing;
  }

  #recover(error: Error): void {
    if (this.#replacing) return;
    const [redial, firstWrite] = [this.#redial, this.#firstWrite];
    this.#redial = this.#firstWrite = undefined;
    if (!redial || !(error instanceof ForwardingFailed && error.isOfDial)) {
      this.destroy(error);
      return;
    }
    this.#replacing = redial(this.#closing.signal).then(
      (stream) => this.#replace(stream, firstWrite, redial),
      (failure: unknown) => void this.destroy(failure as Error),
    );
  }

  #replace(stream: PortForward, firstWrite: Buffer | undefined, redial: Redial): void {
    if (this.destroyed) {
      stream.destroy();
      return;
    }
    this.#replacing = undefined;
    this.#stream = stream;
    if (!this.#hasLaterWrites) [this.#redial, this.#firstWrite] = [redial, firstWrite];
    this.#listen();
    if (firstWrite) stream.write(firstWrite);
    if (this.#hasEnded) stream.end();
  }
}
