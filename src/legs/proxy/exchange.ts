import type { Duplex } from 'node:stream';
import { LIMITS } from '../../model/limits.ts';

export interface ProxyCredentials {
  readonly username: Buffer;
  readonly password: Buffer;
}

/** The message completes "The proxy ...". */
export class ProxyRefusal extends Error {
  readonly kind: 'certificate' | 'credentials' | 'forbidden' | 'protocol' | 'unreachable';

  constructor(kind: ProxyRefusal['kind'], what: string) {
    super(what);
    this.kind = kind;
  }
}

/**
 * Sends a request and reads its answer, whose length `lengthOf` tells once it can. What follows the answer
 * stays in the stream: the SSH greeting may come in the same packet.
 */
export function exchange(
  stream: Duplex,
  request: Buffer,
  lengthOf: (received: Buffer) => number | undefined,
): Promise<Buffer> {
  return new Promise((resolve, reject) => {
    let received = Buffer.alloc(0);
    const stop = (): Duplex => stream.pause().off('data', onData).off('close', onClose);
    const onClose = (): void =>
      reject(new ProxyRefusal('unreachable', 'closed the connection without an answer'));
    const onData = (chunk: Buffer): void => {
      received = Buffer.concat([received, chunk]);
      const length = lengthOf(received);
      if (length !== undefined && received.length >= length) {
        stop();
        if (received.length > length) stream.unshift(received.subarray(length));
        resolve(received.subarray(0, length));
      } else if (received.length > LIMITS.proxyGreetingBytes) {
        stop();
        reject(
          new ProxyRefusal('protocol', `sent an answer of more than ${LIMITS.proxyGreetingBytes} bytes`),
        );
      }
    };
    if (stream.destroyed) onClose();
    stream.on('data', onData).on('close', onClose).resume();
    stream.write(request);
  });
}
