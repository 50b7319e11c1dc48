import { Duplex } from 'node:stream';
import type { Protocol } from 'ssh2/lib/client.js';
import { type Path, ReceiveWindow } from './window.ts';

type Done = (error?: Error | null) => void;

/** What the server says of its end of a channel. */
export interface PeerEnd {
  /** Its number for the channel. */
  readonly sender: number;
  readonly window: number;
  readonly packetSize: number;
}

/**
 * An SSH channel (RFC 4254, section 5) that behaves as a socket does, which ssh2's own does not: it ends only if the
 * peer ended it, fails if the connection is lost, always emits `close`, and buffers no more than its window.
 */
export class Channel extends Duplex {
  readonly #protocol: Protocol;
  readonly #window: ReceiveWindow;
  /** Undefined before the server has confirmed the channel, and once nothing more may be sent on it. */
  #peer: PeerEnd | undefined;
  #sendable = 0;
  /** A write that waits for the peer's window. */
  #unsent: { readonly bytes: Buffer; readonly done: Done } | undefined;
  #peerHasEnded = false;

  constructor(protocol: Protocol, path: Path) {
    super({ allowHalfOpen: true });
    this.#protocol = protocol;
    this.#window = new ReceiveWindow(path, performance.now());
    // It may be cut before its user listens, who then finds it destroyed.
    this.on('error', ignore);
  }

  onOpen(peer: PeerEnd): void {
    this.#peer = peer;
    this.#sendable = peer.window;
    // SSH cannot take a request back, so a late answer is closed.
    if (this.destroyed) this.#close();
  }

  onData(bytes: Buffer): void {
    if (this.destroyed || this.#peerHasEnded || bytes.length === 0) return;
    this.#window.received(bytes.length, performance.now());
    if (this.#window.isOverrun) this.destroy(new Error('The server sent more than its window allows.'));
    else this.push(bytes);
  }

  onWindow(bytes: number): void {
    this.#sendable += bytes;
    this.#sendUnsent();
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
    this.#close();
    if (this.destroyed) return;
    this.onEof();
    this.#sendUnsent();
    if (this.readableEnded) this.destroy();
    else this.once('end', () => this.destroy());
  }

  onConnectionLost(): void {
    this.#peer = undefined;
    this.destroy(new Error('The SSH connection was lost.'));
  }

  override _read(): void {
    const bytes = this.#window.drained(performance.now());
    if (bytes > 0 && this.#peer) this.#protocol.channelWindowAdjust(this.#peer.sender, bytes);
  }

  override _write(bytes: Buffer, _encoding: BufferEncoding, done: Done): void {
    const peer = this.#peer;
    let sent = 0;
    while (peer && sent < bytes.length) {
      const length = Math.min(bytes.length - sent, this.#sendable, peer.packetSize);
      if (length === 0) {
        this.#unsent = { bytes: bytes.subarray(sent), done };
        return;
      }
      this.#sendable -= length;
      this.#protocol.channelData(peer.sender, bytes.subarray(sent, (sent += length)));
    }
    done();
  }

  override _writev(chunks: { chunk: Buffer }[], done: Done): void {
    this._write(Buffer.concat(chunks.map(({ chunk }) => chunk)), 'binary', done);
  }

  override _final(done: Done): void {
    if (this.#peer) this.#protocol.channelEOF(this.#peer.sender);
    done();
  }

  override _destroy(error: Error | null, done: Done): void {
    this.#close();
    done(error);
  }

  #sendUnsent(): void {
    const unsent = this.#unsent;
    this.#unsent = undefined;
    if (unsent && !this.destroyed) this._write(unsent.bytes, 'binary', unsent.done);
  }

  #close(): void {
    if (this.#peer) this.#protocol.channelClose(this.#peer.sender);
    this.#peer = undefined;
  }
}

function ignore(): void {}
