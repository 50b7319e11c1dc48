import type { IncomingHttpHeaders, IncomingMessage } from 'node:http';
import type { Socket } from 'node:net';
import type { Duplex } from 'node:stream';
import WebSocket from 'ws';
import { abortable } from './deadline.ts';

export type { WebSocket };

/** Enough for any error document. */
const REFUSAL_BYTES = 64 * 1024;

export interface WebSocketRequest {
  /** Gives the path and the Host header. Its scheme does not add TLS. */
  readonly url: string | URL;
  readonly headers?: Readonly<Record<string, string | string[]>>;
  readonly protocols?: readonly string[];
  /** A larger message fails the connection. */
  readonly maxMessageBytes: number;
  /**
   * Masks with zeros, which skips the costliest step of sending. Only for a stream with TLS: masks keep chosen
   * bytes from the eyes of a cache on the way, and TLS does that already.
   */
  readonly skipsMasking?: boolean;
  readonly signal: AbortSignal;
}

/** The server answered the upgrade with an ordinary response. */
export class UpgradeRefused extends Error {
  readonly status: number;
  readonly headers: IncomingHttpHeaders;
  readonly body: string;

  constructor({ statusCode: status = 0, headers }: IncomingMessage, body: string) {
    super(`The server answered the WebSocket request with status ${status}.`);
    this.status = status;
    this.headers = headers;
    this.body = body;
  }
}

/**
 * Opens a WebSocket over a stream that is already connected, with TLS if it needs any. If that fails, the
 * stream is destroyed. The socket comes paused, so that no message is missed: add listeners, then `resume`.
 */
export async function openWebSocket(stream: Duplex, request: WebSocketRequest): Promise<WebSocket> {
  try {
    request.signal.throwIfAborted();
    if (stream.destroyed) throw stream.errored ?? new Error('The connection was closed.');
    return await abortable(upgrade(stream, request), request.signal);
  } catch (error) {
    stream.destroy();
    throw error;
  }
}

function upgrade(stream: Duplex, request: WebSocketRequest): Promise<WebSocket> {
  return new Promise((resolve, reject) => {
    const socket = new WebSocket(request.url, [...(request.protocols ?? [])], {
      // eslint-disable-next-line @typescript-eslint/no-unsafe-class-instance-assignment -- http takes any Duplex.
      createConnection: () => stream as Socket,
      headers: request.headers,
      maxPayload: request.maxMessageBytes,
      perMessageDeflate: false,
      ...(request.skipsMasking && { generateMask: (mask: Buffer) => void mask.fill(0) }),
    });
    // It stays, so that an error before the caller listens cannot end the process. `close` always follows.
    socket.on('error', reject);
    socket.once('unexpected-response', (_request, response) => {
      void readBody(response).then((body) => reject(new UpgradeRefused(response, body)));
    });
    socket.once('open', () => {
      socket.pause();
      resolve(socket);
    });
  });
}

async function readBody(response: IncomingMessage): Promise<string> {
  let body = Buffer.alloc(0);
  try {
    for await (const chunk of response as AsyncIterable<Buffer>) {
      body = Buffer.concat([body, chunk]);
      if (body.length >= REFUSAL_BYTES) break;
    }
  } catch {
    // The status says enough.
  }
  return body.toString('utf8', 0, REFUSAL_BYTES);
}
