import type { Writable } from 'node:stream';

/** Larger batches gain nothing, and keep the receiver waiting. */
export const BATCH_BYTES = 256 * 1024;

/**
 * Makes the writes of one turn of the event loop leave together. ssh2 writes most packets in three pieces,
 * which would otherwise be three system calls and three TCP segments.
 */
export function batchWrites<Stream extends Writable>(stream: Stream): Stream {
  const write = stream.write.bind(stream) as (...args: unknown[]) => boolean;
  let batched = 0;
  let scheduled = false;
  const flush = (): void => {
    batched = 0;
    stream.uncork();
  };
  const endOfTurn = (): void => {
    scheduled = false;
    flush();
  };
  stream.write = (chunk: Uint8Array | string, ...rest: unknown[]): boolean => {
    if (stream.writableCorked === 0) stream.cork();
    if (!scheduled) setImmediate(endOfTurn);
    scheduled = true;
    const wantsMore = write(chunk, ...rest);
    batched += chunk.length;
    if (batched >= BATCH_BYTES) flush();
    return wantsMore;
  };
  return stream;
}
