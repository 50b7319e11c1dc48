import { EventEmitter, once } from 'node:events';
import net from 'node:net';
import { batchWrites } from '../../src/net/batch-writes.ts';
import { Bottleneck } from './bottleneck.ts';
import { onCleanUp } from './cleanup.ts';

/** What happens to new connections: passed on, reset at once, or kept waiting until they may pass. */
export type Admission = 'pass' | 'reset' | 'hold';

/** Bytes a second, from the client and to it. Left out, there is no limit. */
export interface Rates {
  readonly up?: number;
  readonly down?: number;
}

const BUFFER_BYTES = 1024 * 1024;

interface Pair {
  readonly client: net.Socket;
  readonly server: net.Socket;
  frozen: boolean;
  /** Flip a bit in the next data from the server. */
  corrupt: boolean;
}

/**
 * A TCP proxy on loopback that fails on request. It emits `connection` for each client, and `swallowed`
 * for each piece of data that a client sends into a frozen connection.
 */
export class FaultProxy extends EventEmitter {
  /** How many clients have connected so far. */
  accepted = 0;
  readonly #listener: net.Server;
  readonly #targetPort: number;
  readonly #oneWayMs: number;
  readonly #pairs = new Set<Pair>();
  readonly #held = new Set<net.Socket>();
  readonly #up = new Bottleneck();
  readonly #down = new Bottleneck();
  #admission: Admission = 'pass';
  #port = 0;

  private constructor(targetPort: number, roundTripMs: number) {
    super();
    this.#targetPort = targetPort;
    this.#oneWayMs = roundTripMs / 2;
    this.#listener = net.createServer({ allowHalfOpen: true, noDelay: true }, (client) =>
      this.#accept(client),
    );
  }

  static async start(targetPort: number, { roundTripMs = 0 } = {}): Promise<FaultProxy> {
    const proxy = new FaultProxy(targetPort, roundTripMs);
    await proxy.listen();
    return proxy;
  }

  get port(): number {
    return this.#port;
  }

  /** Listens, on the same port as before if there was one. */
  async listen(): Promise<void> {
    await once(this.#listener.listen(this.#port, '127.0.0.1'), 'listening');
    this.#port = (this.#listener.address() as net.AddressInfo).port;
  }

  /** The system refuses new connections, as for a host whose sshd is not up yet. */
  stopListening(): void {
    this.#listener.close();
  }

  admit(admission: Admission): void {
    this.#admission = admission;
    const held = [...this.#held];
    this.#held.clear();
    for (const client of held) this.#route(client);
  }

  /** Makes it a slow link, for present and later connections. */
  throttle({ up = Infinity, down = Infinity }: Rates): void {
    [this.#up.bytesPerSecond, this.#down.bytesPerSecond] = [up, down];
  }

  /** Resets every connection. */
  reset(): void {
    for (const { client, server } of this.#pairs) [client, server].forEach(abort);
  }

  /** Ends every connection as if nothing were wrong, as when sshd is killed. */
  end(): void {
    for (const pair of this.#pairs) {
      pair.frozen = true;
      pair.client.end().resume();
      pair.server.end().resume();
    }
  }

  /** Present connections go silent and neither side is told, as when a NAT forgets them. */
  freeze(): void {
    for (const pair of this.#pairs) pair.frozen = true;
  }

  /** As `freeze`, and their clients' buffers fill up, since nothing is read any more. */
  stall(): void {
    this.freeze();
    for (const { client } of this.#pairs) client.pause();
  }

  /** Lets the server know of frozen connections at last. */
  releaseFrozen(): void {
    for (const { client, server, frozen } of this.#pairs) if (frozen) [client, server].forEach(abort);
  }

  corrupt(): void {
    for (const pair of this.#pairs) pair.corrupt = true;
  }

  close(): void {
    this.#listener.close();
    this.admit('reset');
    this.reset();
  }

  #accept(client: net.Socket): void {
    client.on('error', () => undefined);
    this.accepted++;
    this.#route(client);
    this.emit('connection');
  }

  #route(client: net.Socket): void {
    if (client.destroyed) return;
    if (this.#admission === 'reset') return abort(client);
    if (this.#admission === 'hold') return void this.#held.add(client);
    const server = net.connect({
      host: '127.0.0.1',
      port: this.#targetPort,
      allowHalfOpen: true,
      noDelay: true,
    });
    server.on('error', () => undefined);
    const pair: Pair = { client, server, frozen: false, corrupt: false };
    this.#pairs.add(pair);
    this.#forward(pair, client, server);
    this.#forward(pair, server, client);
  }

  #forward(pair: Pair, from: net.Socket, to: net.Socket): void {
    const later = delayLine(this.#oneWayMs);
    // The benchmark's long path would otherwise measure this proxy's system calls.
    if (this.#oneWayMs > 0) batchWrites(to);
    const bottleneck = from === pair.client ? this.#up : this.#down;
    /** Set while a chunk is passing the bottleneck. */
    let passing: Promise<void> | undefined;
    const inTurn = (step: () => unknown): void =>
      void (passing ? passing.then(() => later(step)) : later(step));
    const resume = (): void => void (passing || to.writableLength > BUFFER_BYTES || from.resume());
    const pass = (bytes: Buffer): void =>
      later(() => to.writable && !to.write(bytes) && to.writableLength > BUFFER_BYTES && from.pause());
    from.on('data', (chunk: Buffer) => {
      if (pair.frozen) return void (from === pair.client && this.emit('swallowed'));
      if (pair.corrupt && from === pair.server) {
        pair.corrupt = false;
        chunk.writeUInt8(chunk.readUInt8(chunk.length - 1) ^ 1, chunk.length - 1);
      }
      if (bottleneck.bytesPerSecond === Infinity) return pass(chunk);
      from.pause();
      passing = bottleneck.carry(chunk, pass).then(() => {
        passing = undefined;
        resume();
      });
    });
    to.on('drain', resume);
    from.on('end', () => pair.frozen || inTurn(() => to.end()));
    from.on('close', (failed) => {
      if (failed && !pair.frozen) inTurn(() => abort(to));
      if (to.destroyed) this.#pairs.delete(pair);
    });
  }
}

/** Resets a socket, unless libuv cannot because it is connecting or shutting down. */
export function abort(socket: net.Socket): void {
  if (socket.connecting || socket.writableEnded) socket.destroy();
  else if (!socket.destroyed) socket.resetAndDestroy();
}

/** Node runs timers of one length in the order in which they were set. */
function delayLine(ms: number): (step: () => unknown) => void {
  return ms === 0 ? (step) => void step() : (step) => void setTimeout(step, ms);
}

/** Puts a fault proxy in front of a port on loopback, until clean-up. */
export async function faultsBefore(port: number, roundTripMs = 0): Promise<FaultProxy> {
  const proxy = await FaultProxy.start(port, { roundTripMs });
  onCleanUp(() => proxy.close());
  return proxy;
}
