// IAP's relay, as gcloud and IAP Desktop expect it.
import { randomBytes } from 'node:crypto';
import type { IncomingMessage } from 'node:http';
import { connect, type Socket } from 'node:net';
import type { Duplex } from 'node:stream';
import { WebSocket, WebSocketServer } from 'ws';
import { batchWrites } from '../../../src/net/batch-writes.ts';
import { GROUP, NETWORK, PROJECT, REGION, type World, ZONE } from './world.ts';

const PROTOCOL = 'relay.tunnel.cloudproxy.app';
const BINARY_FRAME = 0x8200;
const DATA_BYTES = 16_384;
const UNACKNOWLEDGED_BYTES = 1_500_000;
const UNHEARD_BYTES = 16_000_000;
const SCRATCH = Buffer.alloc(256 * 1024);

function withBytes(tag: number, bytes: Buffer): Buffer {
  const message = Buffer.allocUnsafe(6 + bytes.length);
  bytes.copy(message, message.writeUInt32BE(bytes.length, message.writeUInt16BE(tag)));
  return message;
}

function withCount(tag: number, count: number): Buffer {
  const message = Buffer.alloc(10);
  message.writeBigUInt64BE(BigInt(count), message.writeUInt16BE(tag));
  return message;
}

class Session {
  /** It needs escaping in a URL. */
  readonly id = `${randomBytes(12).toString('base64')}+/=&`;
  readonly location: string;
  readonly target: Socket;
  socket: WebSocket | undefined;
  readonly #relay: Relay;
  readonly #kept: Buffer[] = [];
  #sent = 0;
  #acknowledged = 0;
  #received = 0;
  #isAckDue = false;
  #closeCode: number | undefined;
  #expiry: NodeJS.Timeout | undefined;

  constructor(relay: Relay, target: Socket, location: string) {
    [this.#relay, this.target, this.location] = [relay, batchWrites(target), location];
    target.on('drain', () => this.socket?.resume());
    target.on('close', (hadError) => {
      this.#closeCode = hadError ? 4009 : 4010;
      this.socket?.resume();
      this.socket?.close(this.#closeCode);
    });
  }

  /** Takes bytes from the target, which are valid only during the call. Returns whether it wants more. */
  pass(chunk: Buffer): boolean {
    this.#sent += chunk.length;
    const unacknowledged = this.#sent - this.#acknowledged;
    if (this.#relay.sessions.has(this.id)) {
      this.#kept.push(...this.#sendData(chunk));
      return unacknowledged <= UNACKNOWLEDGED_BYTES;
    }
    // Once the client has left, a target may finish its answer, but not go on for ever.
    if (unacknowledged > UNHEARD_BYTES) this.target.destroy();
    return true;
  }

  /** `ack` is the count of a resume. */
  attach(socket: WebSocket, ack?: number): void {
    if (ack !== undefined && !this.#forget(ack)) return socket.close(4074);
    clearTimeout(this.#expiry);
    this.socket?.terminate();
    this.socket = socket;
    socket.send(ack === undefined ? withBytes(1, Buffer.from(this.id)) : withCount(2, this.#received));
    // Clients must skip a tag that they do not know.
    if (this.#relay.sendsUnknownTags) socket.send(withBytes(99, Buffer.from('?')));
    for (const piece of this.#kept) this.#sendData(piece);
    if (this.#closeCode) socket.close(this.#closeCode);
    socket.on('message', (message: Buffer, isBinary) => {
      if (socket !== this.socket) return;
      const fault = isBinary ? this.#take(message) : 4006;
      if (!fault) return;
      this.#relay.world.violations.push(`a message that earns close code ${fault}`);
      socket.close(fault);
    });
    socket.on('close', (code) => {
      if (socket !== this.socket) return;
      this.socket = undefined;
      const end = (): void => {
        this.#relay.sessions.delete(this.id);
        this.target.resume().end();
      };
      if ([1000, 1005, 4009, 4010].includes(code)) end();
      // How long Google waits is not known. A client that has sent nothing may never have learned the id.
      else this.#expiry = setTimeout(end, this.#received === 0 ? 2000 : 60_000).unref();
    });
  }

  /** Frames a chunk's messages in one buffer, and returns their payloads. Sending them one by one would bound the benchmark. */
  #sendData(chunk: Buffer): Buffer[] {
    const frames = Buffer.allocUnsafe(chunk.length + 10 * Math.ceil(chunk.length / DATA_BYTES));
    const payloads: Buffer[] = [];
    let end = 0;
    for (let at = 0; at < chunk.length; at += DATA_BYTES) {
      const piece = chunk.subarray(at, at + DATA_BYTES);
      const length = 6 + piece.length;
      end = frames.writeUInt16BE(BINARY_FRAME | Math.min(length, 126), end);
      if (length >= 126) end = frames.writeUInt16BE(length, end);
      end = frames.writeUInt32BE(piece.length, frames.writeUInt16BE(4, end));
      payloads.push(frames.subarray(end, (end += piece.copy(frames, end))));
    }
    if (this.socket?.readyState === WebSocket.OPEN)
      this.#relay.streams.get(this.socket)?.write(frames.subarray(0, end));
    return payloads;
  }

  #take(message: Buffer): number | undefined {
    const tag = message.length >= 6 ? message.readUInt16BE(0) : 0;
    if (tag === 7)
      return message.length === 10 && this.#forget(Number(message.readBigUInt64BE(2))) ? undefined : 4005;
    if (tag !== 4) return 4008;
    const bytes = message.subarray(6);
    if (message.readUInt32BE(2) !== bytes.length || bytes.length > DATA_BYTES) return 4013;
    if (!this.target.writable) return undefined;
    this.#received += bytes.length;
    if (!this.target.write(bytes) && this.target.writableLength > 256 * 1024) this.socket?.pause();
    if (this.#isAckDue) return undefined;
    this.#isAckDue = true;
    setImmediate(() => {
      this.#isAckDue = false;
      this.socket?.send(withCount(7, this.#received - (this.#received % this.#relay.ackUnit)));
    });
    return undefined;
  }

  #forget(count: number): boolean {
    if (!(count >= this.#acknowledged && count <= this.#sent)) return false;
    while (this.#acknowledged < count) {
      const first = this.#kept.shift() as Buffer;
      const taken = Math.min(first.length, count - this.#acknowledged);
      if (taken < first.length) this.#kept.unshift(first.subarray(taken));
      this.#acknowledged += taken;
    }
    if (this.#sent - count <= UNACKNOWLEDGED_BYTES) this.target.resume();
    return true;
  }
}

export class Relay {
  readonly world: World;
  readonly sessions = new Map<string, Session>();
  readonly streams = new WeakMap<WebSocket, Duplex>();
  /** How many sessions were taken up again. */
  resumes = 0;
  /** The query and headers of the newest request. */
  last: { query: Record<string, string>; headers: IncomingMessage['headers'] } | undefined;
  /** The answers to the next requests: an HTTP status, or a close code. */
  refusals: number[] = [];
  /** Acknowledges only whole multiples of this. After a resume, any but 1 may take a count back. */
  ackUnit = 1;
  sendsUnknownTags = false;
  /** The next resume is answered only once this resolves, and nothing is read until then. */
  heldResume: Promise<unknown> | undefined;
  readonly #server = new WebSocketServer({ noServer: true, perMessageDeflate: false });

  constructor(world: World) {
    this.world = world;
  }

  /** Closes each WebSocket with a code, or without a word. The sessions stay. */
  closeSockets(code?: number): void {
    for (const session of this.sessions.values()) {
      const { socket } = session;
      session.socket = undefined;
      socket?.resume();
      if (code) socket?.close(code, 'try again');
      else socket?.terminate();
    }
  }

  endSessions(): void {
    this.closeSockets();
    for (const { target } of this.sessions.values()) target.destroy();
    this.sessions.clear();
  }

  upgrade(request: IncomingMessage, stream: Duplex, head: Buffer): void {
    const { headers } = request;
    const url = new URL(request.url ?? '', 'wss://relay');
    const query = Object.fromEntries(url.searchParams);
    const caller = this.world.callerOf(headers.authorization);
    this.last = { query, headers };
    this.world.calls.push(`${caller ?? '-'} GET ${headers.host ?? ''}${url.pathname}`);
    const isWellFormed =
      headers['sec-websocket-protocol'] === PROTOCOL &&
      headers.origin === 'bot:iap-tunneler' &&
      headers['user-agent'] &&
      !headers['sec-websocket-extensions'] &&
      /^\/v4\/(re)?connect$/.test(url.pathname);
    if (!isWellFormed) this.world.violations.push(`the upgrade to ${url.pathname}`);
    const isHere = query.zone === ZONE || query.region === REGION;
    const refusal = this.refusals.shift() ?? (isWellFormed ? (isHere ? undefined : 404) : 400);
    if (refusal && refusal < 1000)
      return void stream.end(`HTTP/1.1 ${refusal} No\r\nContent-Length: 0\r\n\r\n`);
    this.#server.handleUpgrade(request, batchWrites(stream), head, (socket) => {
      this.streams.set(
        socket.on('error', () => undefined),
        stream,
      );
      if (refusal) socket.close(refusal);
      else if (!caller) socket.close(4004, `bad ${headers.authorization?.slice(0, 100) ?? ''}`);
      else if (this.world.denied.includes('iap.tunnel')) socket.close(4033, 'not authorized');
      else if (url.pathname === '/v4/connect') this.#connect(socket, query);
      else if (!this.heldResume) this.#resume(socket, query);
      else {
        socket.pause();
        void this.heldResume.then(() => this.#resume(socket, query)).then(() => socket.resume());
        this.heldResume = undefined;
      }
    });
  }

  #resume(socket: WebSocket, { sid = '', ack = '', zone, region }: Partial<Record<string, string>>): void {
    const session = this.sessions.get(sid);
    if (!session || session.location !== (zone ?? region)) return socket.close(4001);
    this.resumes++;
    session.attach(socket, /^\d+$/.test(ack) ? Number(ack) : NaN);
  }

  #connect(socket: WebSocket, query: Partial<Record<string, string>>): void {
    let port = Number(query.port);
    if (query.host) {
      if (query.project !== PROJECT || query.network !== NETWORK || query.group !== GROUP)
        return socket.close(4047);
      if (!this.world.groupHosts.includes(query.host)) return socket.close(4033);
    } else {
      const instance = this.world.instances.get(`${query.project ?? ''}/${query.instance ?? ''}`);
      if (instance?.status !== 'RUNNING' || query.interface !== 'nic0')
        return socket.close(4047, 'Failed to lookup instance');
      port = instance.ports[port] ?? port;
    }
    const tooEarly = (): void => void this.world.violations.push('a message before the greeting');
    const refuse = (): void => socket.close(4003, 'failed to connect to backend');
    socket.on('message', tooEarly);
    let session: Session | undefined;
    const callback = (bytes: number): boolean => session?.pass(SCRATCH.subarray(0, bytes)) ?? false;
    const onread = { buffer: SCRATCH, callback };
    const target = connect({ port, host: '127.0.0.1', noDelay: true, onread }, () => {
      target.off('error', refuse).on('error', () => undefined);
      if (socket.off('message', tooEarly).readyState !== socket.OPEN) return void target.destroy();
      session = new Session(this, target, query.zone ?? query.region ?? '');
      this.sessions.set(session.id, session);
      session.attach(socket);
    }).on('error', refuse);
  }
}
