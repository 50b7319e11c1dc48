import type { Socket } from 'node:net';
import type { Duplex } from 'node:stream';
import type { Traffic } from '../model/tunnel.ts';
import type { Stream } from '../dial/link.ts';
import { BATCH_BYTES, batchWrites } from '../net/batch-writes.ts';
import { noteConnection } from './many-connections.ts';
import { noteRelayed } from './relay-gc.ts';

/** Until a piece of this size comes, each is written at once. */
const BULK_BYTES = 8192;

const relayed = new Set<Socket>();

// Left to the system, these would end as if they were complete.
process.on('exit', () => relayed.forEach(resetSocket));

/**
 * Copies both ways until both ends are closed, and never rejects. A half-close is passed on. If the stream
 * is cut, the socket is reset, so that its peer cannot take a part for the whole.
 */
export function relay(socket: Socket, stream: Stream, traffic: Traffic, onCut?: () => void): Promise<void> {
  return new Promise((resolve) => {
    let openEnds = 2;
    const countClosed = (): void => {
      if (--openEnds > 0) return;
      relayed.delete(socket);
      resolve();
    };
    relayed.add(socket);
    noteConnection();
    // Its `close` comes a turn later, too late to tell the far side along with this turn's writes.
    socket.on('error', () => release(stream, socket));
    whenClosed(socket, () => {
      release(stream, socket);
      countClosed();
    });
    whenClosed(stream, () => {
      if (stream.readableEnded && !stream.errored) closeAfterFlush(socket);
      else if (!socket.destroyed) {
        resetSocket(socket);
        onCut?.();
      }
      countClosed();
    });
    if (socket.destroyed || stream.destroyed) return;
    let isBatching = false;
    socket.setNoDelay(true);
    copy(socket, stream, (bytes) => (traffic.sent += bytes));
    copy(stream, socket, (bytes) => {
      traffic.received += bytes;
      if (isBatching || bytes < BULK_BYTES) return;
      isBatching = true;
      batchWrites(socket);
    });
  });
}

/** Closes a connection so that its peer sees an error and not an end. */
export function resetSocket(socket: Socket): void {
  if (socket.destroyed) return;
  // Its peer has the whole stream by then, and libuv cannot reset a socket that is shutting down.
  if (socket.writableEnded && socket.writableLength === 0) socket.destroy();
  else socket.resetAndDestroy();
}

/** Unlike `pipe`, it keeps reading once `to` is gone: a peer that cannot write may never read. */
function copy(from: Duplex, to: Duplex, count: (bytes: number) => void): void {
  const resume = (): void => void from.resume();
  from.on('data', (chunk: Buffer) => {
    if (to.destroyed) return;
    count(chunk.length);
    noteRelayed(chunk.length);
    // A batch that is still being gathered does not mean that the reader is behind.
    if (!to.write(chunk) && to.writableLength >= BATCH_BYTES) from.pause();
  });
  to.on('drain', resume).on('close', resume);
  if (from.readableEnded) to.end();
  else from.on('end', () => to.end());
  resume();
}

/** The socket is gone. If it had sent everything, that still reaches the other side. */
function release(stream: Stream, socket: Socket): void {
  if (socket.readableEnded) closeAfterFlush(stream);
  else stream.destroy();
}

function closeAfterFlush(stream: Duplex): void {
  if (stream.destroyed || stream.writableFinished) stream.destroy();
  else stream.end(() => stream.destroy());
}

function whenClosed(stream: Duplex, listener: () => void): void {
  if (stream.closed) listener();
  else stream.once('close', listener);
}
