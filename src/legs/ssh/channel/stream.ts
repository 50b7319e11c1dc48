import { Duplex } from 'node:stream';
import type { Protocol } from 'ssh2/lib/client.js';
import type { Done } from '../../../dial/link.ts';
import type { Sender, PacketSource } from './sender.ts';
import { type PathEstimate, ReceiveWindow } from './window.ts';

/** What the server says of its end of a channel. */
export interface PeerEnd {
  /** Its number for the channel. */
  readonly sender: number;
  readonly window: number;
  readonly packetSize: number;
}

/** What the channels of one connection share. */
export interface Shared {
  readonly path: PathEstimate;
  readonly sender: Sender;
  /** How many bytes the server may have passed on to a target without refilling the window. */
  unreportedBytes: number;
}

/**
 * An SSH channel (RFC 4254, section 5) that behaves as a socket does, which ssh2's own does not: it ends only if the
 * peer ended it, fails if the connection is lost, always emits `close`, and buffers no more than its window.
 */
export class Channel extends Duplex implements PacketSource {
  readonly #protocol: Protocol;
  readonly #shared: Shared;
  readonly #window: ReceiveWindow;
  /** Undefined before the server has confirmed the channel, and once nothing more may be sent on it. */
  #peer: PeerEnd | undefined;
  #sendable = 0;
  /** A write that waits for the peer's window, or for its turn. `sent` is how much of it has left. */
  #unsent: { readonly bytes: Buffer; sent: number; readonly done: Done } | undefined;
  #hasSent = false;
  /** Bytes that were sent, and for which the peer has not refilled its window. */
  #uncredited = 0;
  /** Bytes that were written after the peer had closed. */
  #dropped = 0;
  #peerHasEnded = false;
  #isClosedByPeer = false;
  /** Set while it is destroyed, and waits for the peer to confirm its bytes. */
  #onConfirmed: Done | undefined;

  constructor(protocol: Protocol, shared: Shared) {
    super({ allowHalfOpen: true });
    this.#protocol = protocol;
    this.#shared = shared;
    this.#window = new ReceiveWindow(shared.path, performance.now());
    // It may be cut before its user listens, who then finds it destroyed.
    this.on('error', ignore);
  }

  get undelivered(): number {
    return this.writableLength - (this.#unsent?.sent ?? 0) + this.#dropped + this.#heldByPeer;
  }

  get #heldByPeer(): number {
    return Math.max(0, this.#uncredited - this.#shared.unreportedBytes);
  }

  onOpen(peer: PeerEnd): void {
    this.#peer = peer;
    this.#sendable = peer.window;
    // SSH cannot take a request back, so a late answer is closed.
    if (this.destroyed) this.#close();
  }

  onData(bytes: Buffer): void {
    if (this.#peerHasEnded || bytes.length === 0) return;
    this.#window.received(bytes.length, performance.now());
    // Nobody reads it, but a target that cannot write may stop reading.
    if (this.destroyed) this._read();
    else if (this.#window.isOverrun) this.destroy(new Error('The server sent more than its window allows.'));
    else this.push(bytes);
  }

  onWindow(bytes: number): void {
    this.#sendable += bytes;
    this.#uncredited -= bytes;
    if (this.#onConfirmed && this.#heldByPeer === 0) this.#close();
    else this.#offerUnsent();
  }

  onEof(): void {
    if (!this.destroyed && !this.#peerHasEnded) this.push(null);
    this.#peerHasEnded = true;
  }

  /** No request means anything for a forwarded connection. sshd sends one to see whether we are alive. */
  refuseRequest(): void {
    if (this.#peer) this.#protocol.channelFailure(this.#peer.sender);
  }

  /** What was received is complete and is still delivered. Nothing more can be sent. */
  onClose(): void {
    this.#isClosedByPeer = true;
    this.#close();
    this.#onConfirmed?.();
    if (this.destroyed) return;
    this.onEof();
    this.#offerUnsent();
    if (this.readableEnded) this.destroy();
    else this.once('end', () => this.destroy());
  }

  onConnectionLost(): void {
    this.#peer = undefined;
    const error = new Error('The SSH connection was lost.');
    if (this.#onConfirmed) this.#onConfirmed(error);
    else this.destroy(error);
  }

  sendPacket(): number {
    const [peer, unsent] = [this.#peer, this.#unsent];
    if (!peer || !unsent) return 0;
    const length = Math.min(unsent.bytes.length - unsent.sent, this.#sendable, peer.packetSize);
    if (length === 0) return 0;
    this.#hasSent = true;
    this.#sendable -= length;
    this.#uncredited += length;
    this.#protocol.channelData(peer.sender, unsent.bytes.subarray(unsent.sent, (unsent.sent += length)));
    if (unsent.sent === unsent.bytes.length) this.#offerUnsent();
    return length;
  }

  override _read(): void {
    const bytes = this.#window.drained(performance.now());
    if (bytes > 0 && this.#peer) this.#protocol.channelWindowAdjust(this.#peer.sender, bytes);
  }

  override _write(bytes: Buffer, _encoding: BufferEncoding, done: Done): void {
    this.#unsent = { bytes, sent: 0, done };
    this.#offerUnsent();
  }

  override _writev(chunks: { chunk: Buffer }[], done: Done): void {
    this._write(Buffer.concat(chunks.map(({ chunk }) => chunk)), 'binary', done);
  }

  override _final(done: Done): void {
    if (this.#peer) this.#protocol.channelEOF(this.#peer.sender);
    done();
  }

  /**
   * A server drops what it still holds when the connection ends, and answers a close only once it has passed that on.
   * It refills no window after a close, so that is put off while refills still show how the delivery is going.
   */
  override _destroy(error: Error | null, done: Done): void {
    const awaitsPeer = !error && this.writableFinished && this.#hasSent && !this.#isClosedByPeer;
    if (awaitsPeer) {
      this.#onConfirmed = done;
      this._read();
    }
    if (!awaitsPeer || this.#heldByPeer === 0) this.#close();
    if (!awaitsPeer) done(error);
  }

  /** Completes the write if nothing of it is left, or nothing more can be sent. */
  #offerUnsent(): void {
    const unsent = this.#unsent;
    if (!unsent || this.destroyed) return;
    const left = unsent.bytes.length - unsent.sent;
    if (left > 0 && this.#peer) {
      this.#shared.sender.offer(this, left);
      return;
    }
    this.#dropped += left;
    this.#unsent = undefined;
    unsent.done();
  }

  #close(): void {
    if (this.#peer) this.#protocol.channelClose(this.#peer.sender);
    this.#peer = undefined;
  }
}

function ignore(): void {}
