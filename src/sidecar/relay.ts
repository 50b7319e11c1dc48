import type { Socket } from 'node:net';
import type { Duplex } from 'node:stream';
import type { Traffic } from '../model/tunnel.ts';
import { undeliveredBytes } from '../dial/delivery.ts';
import type { Stream } from '../dial/link.ts';
import { BATCH_BYTES, batchWrites } from '../net/batch-writes.ts';
import { noteRelayed } from './relay-gc.ts';

/** A piece of this size is part of a transfer. Until one comes, each is written at once. */
export const BULK_BYTES = 8192;
/** Clients often send a few bytes as they close, such as TLS's alert, which no target waits for. */
const GOODBYE_BYTES = 256;
/** More than the system buffers for a client that has left. One that sends more after the close is still there. */
const MOST_BYTES_AFTER_CLOSE = 64 * 1024 * 1024;
/** After a pause this long, a transfer is taken to be over. */
const PAUSE_MS = { socket: 100, stream: 2000 };

/** The end of a relay that faces whoever made the connection: the stream, in a reverse forward. */
export type ClientSide = 'socket' | 'stream';

export interface RelayFailure {
  /** `cut`: the stream broke. `refused`: the target closed early. `reset`: the client's connection broke. */
  readonly kind: 'cut' | 'refused' | 'reset';
  /** Bytes from the socket did not arrive, and its peer may not learn of that. */
  readonly lostBytes: boolean;
}

const relayed = new Set<Socket>();

// Left to the system, these would end as if they were complete.
process.on('exit', () => relayed.forEach(resetSocket));

/** One direction of a relay. Unlike `pipe`, it keeps reading once `to` is gone: a peer that cannot write may never read. */
class Flow {
  bytes = 0;
  isHeldBack = false;
  /** When a transfer last moved. */
  movedAt = -Infinity;

  start(from: Duplex, to: Duplex, onChunk: (bytes: number) => void): void {
    const resume = (): void => {
      if (this.isHeldBack) [this.isHeldBack, this.movedAt] = [false, performance.now()];
      from.resume();
    };
    from.on('data', (chunk: Buffer) => {
      if (to.destroyed) return;
      this.bytes += chunk.length;
      if (chunk.length >= BULK_BYTES) this.movedAt = performance.now();
      onChunk(chunk.length);
      noteRelayed(chunk.length);
      // A batch that is still being gathered does not mean that the reader is behind.
      if (to.write(chunk) || to.writableLength < BATCH_BYTES) return;
      this.isHeldBack = true;
      from.pause();
    });
    // A stream that has been ended emits `finish` in place of `drain`.
    to.on('drain', resume).on('finish', resume).on('close', resume);
    if (from.readableEnded) to.end();
    else from.on('end', () => to.end());
    resume();
  }

  isTransferring(longestPauseMs: number): boolean {
    return this.isHeldBack || performance.now() - this.movedAt < longestPauseMs;
  }
}

/**
 * Copies both ways until both ends are closed. A half-close is passed on. If the stream is cut, the socket is reset, so
 * that its peer cannot take a part for the whole.
 */
export class Relay {
  /** Resolves once both ends are closed, and never rejects. */
  readonly ended: Promise<RelayFailure | undefined>;
  readonly #socket: Socket;
  readonly #stream: Stream;
  readonly #up = new Flow();
  readonly #down = new Flow();
  /** Bytes from the socket since the stream last brought any. */
  #unanswered = 0;
  #isAnsweredAfterEnd = false;
  #failure: RelayFailure | undefined;
  #bytesAtClose: number | undefined;
  #isStopped = false;

  constructor(socket: Socket, stream: Stream, traffic: Traffic) {
    this.#socket = socket;
    this.#stream = stream;
    relayed.add(socket);
    this.ended = new Promise((resolve) => {
      let openEnds = 2;
      const countClosed = (): void => {
        if (--openEnds > 0) return;
        relayed.delete(socket);
        resolve(this.#failure);
      };
      // Its `close` comes a turn later, too late to tell the far side along with this turn's writes.
      socket.on('error', () => this.#onSocketGone());
      whenClosed(socket, () => {
        this.#onSocketGone();
        countClosed();
      });
      whenClosed(stream, () => {
        this.#onStreamClosed();
        countClosed();
      });
    });
    if (!socket.destroyed && !stream.destroyed) this.#start(traffic);
  }

  /** Changes whenever bytes get nearer to their target. */
  progress(client: ClientSide): number {
    const up = this.#up.bytes - undeliveredBytes(this.#stream);
    return client === 'socket' ? up : up + this.#down.bytes - this.#socket.writableLength;
  }

  /**
   * A closing tunnel calls this again and again. It resets the socket once no more is to be taken from the client, and
   * closes the stream once that has sent the rest.
   */
  windDown(client: ClientSide): void {
    const bytes = this.#up.bytes + this.#down.bytes;
    this.#bytesAtClose ??= bytes;
    if (this.#isTaking(client) && bytes - this.#bytesAtClose < MOST_BYTES_AFTER_CLOSE) return;
    const hasEnded = this.#socket.readableEnded;
    // A client that has only half-closed gets its answer for as long as its own bytes are on their way.
    if (hasEnded && this.#isSending()) return;
    this.#isStopped = true;
    resetSocket(this.#socket);
    if (!this.#isSending()) this.#stream.destroy();
  }

  /** Gives up what is still on its way. Returns whether there was any. */
  abandon(client: ClientSide): boolean {
    const isLoss =
      this.#isTaking(client) || undeliveredBytes(this.#stream) > 0 || this.#hasUnconfirmedBytes();
    this.#isStopped = true;
    resetSocket(this.#socket);
    this.#stream.destroy();
    return isLoss;
  }

  /** The socket's peer has sent all that it had, and nothing shows that the last of it has arrived. */
  #hasUnconfirmedBytes(): boolean {
    if (!this.#socket.readableEnded) return false;
    return this.#unanswered > (this.#down.bytes > 0 ? GOODBYE_BYTES : 0);
  }

  #isTaking(client: ClientSide): boolean {
    const [socket, stream] = [this.#socket, this.#stream];
    if (socket.destroyed) return false;
    if (!socket.readableEnded && this.#up.isTransferring(PAUSE_MS.socket)) return true;
    if (client === 'socket') return false;
    return socket.writableLength > 0 || (!stream.readableEnded && this.#down.isTransferring(PAUSE_MS.stream));
  }

  #isSending(): boolean {
    const stream = this.#stream;
    if (stream.closed) return false;
    // Once it is finished, closing it loses nothing.
    return stream.writableEnded ? !stream.writableFinished : undeliveredBytes(stream) > 0;
  }

  #start(traffic: Traffic): void {
    const [socket, stream] = [this.#socket, this.#stream];
    let isBatching = false;
    socket.setNoDelay(true);
    this.#up.start(socket, stream, (bytes) => {
      traffic.sent += bytes;
      this.#unanswered += bytes;
    });
    this.#down.start(stream, socket, (bytes) => {
      traffic.received += bytes;
      this.#unanswered = 0;
      this.#isAnsweredAfterEnd = socket.readableEnded;
      if (isBatching || bytes < BULK_BYTES) return;
      isBatching = true;
      batchWrites(socket);
    });
  }

  /** If the socket had sent everything, that still reaches the other side. */
  #onSocketGone(): void {
    const stream = this.#stream;
    if (stream.destroyed) return;
    if (this.#socket.readableEnded) closeAfterFlush(stream);
    else if (this.#isStopped) return;
    else if (stream.writableLength === 0) stream.destroy();
    else if (stream.writableLength < BULK_BYTES) stream.write(Buffer.alloc(0), () => stream.destroy());
    else {
      this.#failure ??= { kind: 'reset', lostBytes: true };
      stream.destroy();
    }
  }

  #onStreamClosed(): void {
    const [socket, stream] = [this.#socket, this.#stream];
    const hasBacklog = this.#up.isHeldBack || undeliveredBytes(stream) >= BULK_BYTES;
    if (stream.readableEnded && !stream.errored) {
      if (hasBacklog) this.#failure ??= { kind: 'refused', lostBytes: true };
      closeAfterFlush(socket);
      return;
    }
    const wasOpen = !socket.destroyed;
    resetSocket(socket);
    // Without an error it was closed on purpose: from here, or by a leg that cannot pass a half-close on.
    if (!stream.errored && (!wasOpen || stream.writableFinished)) {
      if (hasBacklog && stream.writableFinished) this.#failure ??= { kind: 'refused', lostBytes: true };
      return;
    }
    const lostBytes = hasBacklog || this.#hasUnconfirmedBytes();
    // Some targets answer a client's close with a reset.
    const clientHadLeft = socket.readableEnded && this.#down.bytes > 0 && !this.#isAnsweredAfterEnd;
    if (lostBytes || (wasOpen && !clientHadLeft)) this.#failure ??= { kind: 'cut', lostBytes };
  }
}

/** For a connection whose failures somebody else reports. */
export async function relay(socket: Socket, stream: Stream, traffic: Traffic): Promise<void> {
  await new Relay(socket, stream, traffic).ended;
}

/** Closes a connection so that its peer sees an error and not an end. */
export function resetSocket(socket: Socket): void {
  if (socket.destroyed) return;
  // Its peer has the whole stream by then, and libuv cannot reset a socket that is shutting down.
  if (socket.writableEnded && socket.writableLength === 0) socket.destroy();
  else socket.resetAndDestroy();
}

function closeAfterFlush(stream: Duplex): void {
  if (stream.destroyed || stream.writableFinished) stream.destroy();
  else stream.end(() => stream.destroy());
}

function whenClosed(stream: Duplex, listener: () => void): void {
  if (stream.closed) listener();
  else stream.once('close', listener);
}
