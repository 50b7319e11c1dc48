import type { WebSocket } from '../../net/websocket.ts';
import { CUT, type PodWire, type WireListener } from './wire.ts';

export const WEBSOCKET_PROTOCOL = 'v4.channel.k8s.io';

/** The first byte of each message. */
const DATA = Buffer.from([0]);
const ERROR_CHANNEL = 1;
/** Each channel begins with the port's number. */
const PREAMBLE_BYTES = 2;
const CLEAN_CLOSES = [1000, 1005];

/** The kubelet reads its next frame only when the last was taken, even an empty one. So a ping can confirm a dial. */
export class WebSocketWire implements PodWire {
  readonly #socket: WebSocket;
  readonly #preambles = [PREAMBLE_BYTES, PREAMBLE_BYTES];
  readonly #awaitedPongs = new Map<number, () => void>();
  #pings = 0;

  constructor(socket: WebSocket) {
    this.#socket = socket;
  }

  get isOpen(): boolean {
    return this.#socket.readyState === this.#socket.OPEN;
  }

  get isPaused(): boolean {
    return this.#socket.isPaused;
  }

  start(listener: WireListener): void {
    this.#socket.on('message', (message: Buffer) => this.#receive(message, listener));
    this.#socket.on('pong', (number) => {
      listener.heard();
      // A proxy may answer only the last of several pings.
      for (const [sent, answered] of this.#awaitedPongs) {
        if (sent <= Number(number.toString()) && this.#awaitedPongs.delete(sent)) answered();
      }
    });
    this.#socket.once('close', (code) =>
      listener.closed(CLEAN_CLOSES.includes(code) ? undefined : new Error(CUT)),
    );
    this.resume();
  }

  send(chunks: readonly Buffer[], done: () => void): void {
    this.#socket.send(Buffer.concat([DATA, ...chunks]), () => done());
  }

  ping(answered: () => void): void {
    this.#awaitedPongs.set(++this.#pings, answered);
    this.#socket.ping(String(this.#pings), undefined, () => undefined);
  }

  pause(): void {
    this.#socket.pause();
  }

  resume(): void {
    this.#socket.resume();
  }

  close(): void {
    this.#socket.terminate();
  }

  #receive(message: Buffer, listener: WireListener): void {
    const [channel = -1] = message;
    const preamble = this.#preambles[channel];
    if (preamble === undefined) return;
    const payload = message.subarray(1 + preamble);
    this.#preambles[channel] = Math.max(0, preamble - (message.length - 1));
    listener.heard();
    if (payload.length === 0) return;
    if (channel === ERROR_CHANNEL) listener.reported(payload.toString());
    else listener.data(payload);
  }
}
