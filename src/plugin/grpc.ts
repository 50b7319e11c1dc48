// Unary gRPC on Node's HTTP/2, which is all that Terraform asks of a provider. Loading grpc-js and warming it up
// would add a tenth to each launch. https://github.com/grpc/grpc/blob/master/doc/PROTOCOL-HTTP2.md
import type { ServerHttp2Stream } from 'node:http2';

export const STATUS = { ok: 0, resourceExhausted: 8, unimplemented: 12, internal: 13 } as const;

/** What Terraform's own plugins accept; gRPC's default is 4 MiB. */
const MESSAGE_BYTES = 256 * 1024 * 1024;
/** Whether the message is compressed, and its length. */
const PREFIX_BYTES = 5;
const HEADERS = { ':status': 200, 'content-type': 'application/grpc' } as const;
/** Clients drop a connection whose headers are too large. */
const MOST_DETAIL_BYTES = 1000;

export class GrpcError extends Error {
  readonly status: number;

  constructor(status: number, detail: string) {
    super(detail);
    this.status = status;
  }
}

/** The call's one message. */
export function readRequest(stream: ServerHttp2Stream): Promise<Buffer> {
  return new Promise((resolve, reject) => {
    const chunks: Buffer[] = [];
    let size = 0;
    stream.on('data', (chunk: Buffer) => {
      size += chunk.length;
      if (size <= PREFIX_BYTES + MESSAGE_BYTES) chunks.push(chunk);
      else reject(new GrpcError(STATUS.resourceExhausted, `The request is over ${MESSAGE_BYTES} bytes.`));
    });
    stream.on('close', () => stream.readableEnded || reject(new Error('The caller went away.')));
    stream.on('end', () => {
      const body = Buffer.concat(chunks);
      if (body.length < PREFIX_BYTES || body.readUInt32BE(1) !== body.length - PREFIX_BYTES)
        reject(new GrpcError(STATUS.internal, 'The request is not one whole message.'));
      else if (body[0] !== 0) reject(new GrpcError(STATUS.unimplemented, 'The request is compressed.'));
      else resolve(body.subarray(PREFIX_BYTES));
    });
  });
}

export function sendResponse(stream: ServerHttp2Stream, message: Uint8Array): void {
  if (stream.closed || stream.destroyed) return;
  const prefix = Buffer.alloc(PREFIX_BYTES);
  prefix.writeUInt32BE(message.length, 1);
  stream.respond(HEADERS, { waitForTrailers: true });
  stream.once('wantTrailers', () => stream.sendTrailers({ 'grpc-status': STATUS.ok }));
  stream.end(Buffer.concat([prefix, message]));
}

export function sendFailure(stream: ServerHttp2Stream, error: unknown): void {
  if (stream.closed || stream.destroyed) return;
  const [status, detail] =
    error instanceof GrpcError ? [error.status, error.message] : [STATUS.internal, String(error)];
  const encoded = encodeURI(Buffer.from(detail).toString('utf8', 0, MOST_DETAIL_BYTES));
  stream.respond({ ...HEADERS, 'grpc-status': status, 'grpc-message': encoded }, { endStream: true });
}
