// One TCP connection to a pod, over either protocol.
import { Duplex } from 'node:stream';
import { printable } from '../../system/printable.ts';
import { HARMLESS_BYTES, type PodWire } from './wire.ts';

/** How long a silent target keeps its connection after the client has finished sending. */
export const LINGER_MS = 2000;
const UNANSWERED_PINGS = 3;
/** An upload is followed by a ping this often, since the buffers on the way hide a slow pod's progress. */
const PING_EVERY_BYTES = 512 * 1024;
/** Clients often send a few bytes as they close, such as TLS's alert. */
const GOODBYE_BYTES = 256;

/** The kubelet's own report, as when nothing listens in the pod. */
export class ForwardingFailed extends Error {
  /** No program in the pod was reached. Only the runtime's words tell, so unknown ones count as no. */
  get isOfDial(): boolean {
    return /connection refused|dial tcp|failed to connect to|failed to find sandbox|namespace for sandbox .* is closed/i.test(
      this.message,
    );
  }

  /** The program took the connection and broke it off. */
  get isOfProgram(): boolean {
    return /reset by peer|broken pipe/i.test(this.message);
  }
}

/** Neither protocol acknowledges anything or carries a half-close. Pings stand in for the acknowledgements. */
export class PortForward extends Duplex {
  readonly #wire: PodWire;
  readonly #awaitedPongs = new Set<() => void>();
  readonly #keepalive: NodeJS.Timeout | undefined;
  #linger: NodeJS.Timeout | undefined;
  #hasSpoken = false;
  /** Keepalive intervals since anything came. */
  #silentIntervals = 0;
  /** How many bytes had been sent by now, by the last ping, by the last pong's ping, and when data last came. */
  readonly #sent = { all: 0, pinged: 0, confirmed: 0, answered: 0 };

  constructor(wire: PodWire, keepaliveMs: number) {
    super();
    this.#wire = wire;
    this.on('error', () => undefined).once('end', () => this.destroy());
    if (keepaliveMs > 0) this.#keepalive = setInterval(() => this.#probe(), keepaliveMs).unref();
    wire.start({
      data: (payload) => this.#receive(payload),
      reported: (text) => this.destroy(new ForwardingFailed(printable(text, 600))),
      heard: () => (this.#silentIntervals = 0),
      closed: (error) => {
        if (error) this.destroy(error);
        else this.#end();
        this.#stopWaiting();
      },
    });
  }

  get hasSpoken(): boolean {
    return this.#hasSpoken;
  }

  /** What was sent after the last ping is not known to be missing. */
  get bytesAwaitingPong(): number {
    return Math.max(0, this.#sent.pinged - this.#sent.confirmed);
  }

  /** Over a WebSocket, resolves once the dial is over. A report may trail the first pong, so it waits for a second. */
  async dialled(): Promise<void> {
    for (let round = 0; round < 2 && !this.#hasSpoken; round++) {
      this.#wire.send([], () => undefined);
      await this.#allTaken();
    }
  }

  /** Resolves once the target has spoken or has taken what was written, or the connection is over. */
  async taken(): Promise<void> {
    if (!this.#hasSpoken) await this.#allTaken();
  }

  override _writev(chunks: { chunk: Buffer }[], done: () => void): void {
    const buffers = chunks.map(({ chunk }) => chunk);
    for (const { length } of buffers) this.#sent.all += length;
    this.#wire.send(buffers, done);
    if (this.#sent.all - this.#sent.pinged >= PING_EVERY_BYTES) void this.#allTaken();
  }

  /** The client may have gone, or may wait for an answer. It gets what comes, and then a close: never an end. */
  override _final(done: () => void): void {
    if (this.#hasSpoken && this.#sent.all - this.#sent.answered <= GOODBYE_BYTES) this.#wire.vacate?.();
    void this.#allTaken().then(() => {
      done();
      if (!this.#wire.isOpen) return;
      this.#linger = setTimeout(() => {
        if (this.#wire.isPaused || this.readableLength > 0) this.#linger?.refresh();
        else this.destroy();
      }, LINGER_MS);
    });
  }

  override _read(): void {
    if (!this.#wire.isPaused) return;
    this.#wire.resume();
    this.#linger?.refresh();
  }

  override _destroy(error: Error | null, done: (error: Error | null) => void): void {
    this.#wire.close();
    this.#stopWaiting();
    done(error);
  }

  /** A target that answered and closed with no reset has read what came before, though a pong may be missing. */
  #end(): void {
    this.#sent.confirmed = Math.max(this.#sent.confirmed, this.#sent.answered);
    this.push(null);
  }

  #receive(payload: Buffer): void {
    if (this.destroyed) return;
    this.#linger?.refresh();
    this.#sent.answered = this.#sent.all;
    if (!this.push(payload)) this.#wire.pause();
    if (this.#hasSpoken) return;
    this.#hasSpoken = true;
    // A large greeting pauses the socket, with the pong behind it.
    if (!this.writableEnded) this.#releasePongs();
  }

  /** Resolves once the kubelet has taken all that was sent, or the connection is over. */
  #allTaken(): Promise<void> {
    if (!this.#wire.isOpen) return Promise.resolve();
    const sent = (this.#sent.pinged = this.#sent.all);
    return new Promise((resolve) => {
      this.#awaitedPongs.add(resolve);
      this.#wire.ping(() => {
        this.#sent.confirmed = Math.max(this.#sent.confirmed, sent);
        this.#awaitedPongs.delete(resolve);
        resolve();
      });
    });
  }

  /** Only an idle connection is pinged: a frame that meets a closing kubelet would reset a download's end. */
  #probe(): void {
    if (this.#wire.isPaused) this.#silentIntervals = 0;
    const silent = this.#silentIntervals++;
    if (silent === 0) return;
    if (silent <= UNANSWERED_PINGS) void this.#allTaken();
    else if (this.#sent.all - this.#sent.confirmed < HARMLESS_BYTES)
      this.destroy(new Error('The API server stopped answering.'));
  }

  #releasePongs(): void {
    for (const release of this.#awaitedPongs) release();
    this.#awaitedPongs.clear();
  }

  #stopWaiting(): void {
    clearInterval(this.#keepalive);
    clearTimeout(this.#linger);
    this.#releasePongs();
  }
}
