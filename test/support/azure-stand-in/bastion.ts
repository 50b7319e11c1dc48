// Azure Bastion's sessions and WebSockets, as the Azure CLI's source implies them. No vendor's client has passed through it.
import { randomBytes } from 'node:crypto';
import type { IncomingMessage } from 'node:http';
import { connect } from 'node:net';
import type { Duplex } from 'node:stream';
import { type WebSocket, WebSocketServer } from 'ws';
import { abort } from '../fault-proxy.ts';
import type { Asked, Reply } from './http.ts';

const BACKLOG_BYTES = 256 * 1024;

export interface StandInSession {
  readonly authToken: string;
  readonly websocketToken: string;
  readonly nodeId: string;
  readonly resourceId: string;
  /** On loopback. Undefined if nothing listens. */
  readonly port: number | undefined;
  isUsed?: boolean;
  socket?: WebSocket;
}

/** What happens to a WebSocket: the ways in which the real one is said to fail, and a refusal that quotes the URL. */
export type UpgradeFault = '101 then 400' | 'no Upgrade header' | 'refusal' | 'silence';

export class Bastion {
  /** Those that are not deleted, by their `authToken`. */
  readonly sessions = new Map<string, StandInSession>();
  /** Every token of every session. */
  readonly tokens: string[] = [];
  /** What a client did that the real one would not take. */
  readonly violations: string[] = [];
  /** Each WebSocket takes the first. */
  readonly upgradeFaults: UpgradeFault[] = [];
  /** Each call of the API takes the first, which may delay it, or answer in its place. */
  readonly apiFaults: ((asked: Asked) => Reply | Promise<undefined> | undefined)[] = [];
  /** The resource of each WebSocket that led to a server. */
  readonly reached: string[] = [];
  readonly #server = new WebSocketServer({ noServer: true, maxPayload: 4096, maxFragments: 1 });

  /** `admit` gives a refusal, or the port that a request for a session leads to. */
  async answer(asked: Asked, admit: (form: URLSearchParams) => Reply | number | undefined): Promise<Reply> {
    const { method, url, headers, form } = asked;
    const fault = await this.apiFaults.shift()?.(asked);
    if (fault) return fault;
    if (headers.authorization) this.violations.push('an Authorization header');
    if (method === 'DELETE' && url.pathname.startsWith('/api/tokens/')) {
      const session = this.sessions.get(url.pathname.slice('/api/tokens/'.length));
      // Another node knows nothing of the session.
      if (!session || session.nodeId !== headers['x-node-id']) return [404];
      session.socket?.terminate();
      this.sessions.delete(session.authToken);
      return [204];
    }
    if (method !== 'POST' || url.pathname !== '/api/tokens' || form.get('protocol') !== 'tcptunnel') {
      this.violations.push(`${method} ${url.pathname}`);
      return [400, { message: 'Bad request' }];
    }
    const port = admit(form);
    if (typeof port === 'object') return port;
    const random = (): string => randomBytes(32).toString('hex').toUpperCase();
    const tokens = { authToken: random(), websocketToken: random(), nodeId: random().slice(0, 8) };
    this.tokens.push(tokens.authToken, tokens.websocketToken);
    this.sessions.set(tokens.authToken, { ...tokens, resourceId: form.get('resourceId') ?? '', port });
    return [200, tokens];
  }

  upgrade(request: IncomingMessage, stream: Duplex, head: Buffer): void {
    const { url = '', headers } = request;
    const session = [...this.sessions.values()].find(
      ({ websocketToken, nodeId, isUsed }) =>
        !isUsed && url === `/webtunnelv2/${websocketToken}?X-Node-Id=${nodeId}`,
    );
    const unwanted = ['authorization', 'sec-websocket-protocol', 'sec-websocket-extensions'].find(
      (name) => headers[name],
    );
    if (!session || unwanted) this.violations.push(`a WebSocket with ${unwanted ?? 'no session'}`);
    const fault = this.upgradeFaults.shift();
    stream.on('error', () => undefined);
    if (!session || fault === 'refusal') {
      stream.end(`HTTP/1.1 403 Forbidden\r\n\r\n${JSON.stringify({ message: `No access to ${url}` })}`);
      return;
    }
    session.isUsed = true;
    if (fault === 'silence') stream.resume();
    else if (fault === 'no Upgrade header') stream.resume().write('HTTP/1.1 101 Switching Protocols\r\n\r\n');
    else {
      this.#server.handleUpgrade(request, stream, head, (socket) => {
        socket.on('error', (error) => fault ?? this.violations.push(error.message));
        if (fault) stream.write('HTTP/1.1 400 Bad Request\r\n\r\n');
        else if (session.port === undefined) socket.close(1000);
        else this.#relay(session, session.port, socket);
      });
    }
  }

  /** Breaks every WebSocket, as scaling does. */
  dropConnections(): void {
    for (const socket of this.#server.clients) socket.terminate();
  }

  #relay(session: StandInSession, port: number, socket: WebSocket): void {
    session.socket = socket;
    const target = connect({ host: '127.0.0.1', port, noDelay: true });
    let isConnected = false;
    target.on('connect', () => {
      isConnected = true;
      this.reached.push(session.resourceId);
    });
    socket.on('message', (bytes: Buffer, isBinary) => {
      // The Azure CLI takes an empty message for the end.
      if (!isBinary || bytes.length === 0) this.violations.push('a text or empty message');
      if (target.writable && !target.write(bytes)) socket.pause();
    });
    target.on('data', (bytes: Buffer) => {
      socket.send(bytes, () => socket.bufferedAmount < BACKLOG_BYTES && target.resume());
      if (socket.bufferedAmount >= BACKLOG_BYTES) target.pause();
    });
    target.on('drain', () => socket.resume()).on('close', () => socket.resume());
    target.on('end', () => socket.close(1000));
    target.on('error', () => (isConnected ? socket.terminate() : socket.close(1000)));
    socket.on('close', (code) => (code === 1000 ? target.resume().end() : abort(target)));
  }
}
