import { Duplex } from 'node:stream';
import { undeliveredBytes } from '../../dial/delivery.ts';
import type { Done, Stream } from '../../dial/link.ts';
import { formatHead, parseHead } from './http-head.ts';

/** A plain HTTP request, as its target is to get it. */
export interface PlainRequest {
  readonly head: Buffer;
  readonly bodyBytes: number | 'chunked';
}

/** A longer head of a response is passed on as it is. */
const LONGEST_HEAD = 256 * 1024;
const LONGEST_LINE = 8192;

/** Finds where the body of a request ends. */
export class BodyScanner {
  /** Bytes that belong to the body, whatever they are. */
  #left: number;
  #nextLine: 'size' | 'trailer' | undefined;
  #line = '';

  constructor(bodyBytes: PlainRequest['bodyBytes']) {
    [this.#left, this.#nextLine] = bodyBytes === 'chunked' ? [0, 'size'] : [bodyBytes, undefined];
  }

  /** Returns how many of the bytes belong to the body. A malformed chunk ends it. */
  take(bytes: Buffer): number {
    let at = 0;
    while (at < bytes.length && (this.#left > 0 || this.#nextLine)) {
      const data = Math.min(this.#left, bytes.length - at);
      this.#left -= data;
      at += data;
      if (data === 0) this.#readLine(bytes.toString('latin1', at, ++at));
    }
    return at;
  }

  #readLine(character: string): void {
    this.#line += character;
    if (this.#line.length > LONGEST_LINE) this.#nextLine = undefined;
    if (character !== '\n') return;
    const size = parseInt(/^[\da-f]{1,12}(?=[;\s])/i.exec(this.#line)?.[0] ?? '', 16);
    if (this.#nextLine === 'trailer') this.#nextLine = this.#line.trim() === '' ? undefined : 'trailer';
    else if (size > 0) this.#left = size + '\r\n'.length;
    else this.#nextLine = size === 0 ? 'trailer' : undefined;
    this.#line = '';
  }
}

/**
 * Carries one plain HTTP request and its response. A client keeps its connection to a proxy for requests to any host.
 * So the response tells it to close, and nothing that follows the request is passed on, unless the protocol changes.
 */
export class HttpExchange extends Duplex {
  readonly #stream: Stream;
  readonly #body: BodyScanner;
  #response: 'awaited' | 'final' | 'upgraded' = 'awaited';
  #responseHead = Buffer.alloc(0);
  /** Goes on with a write that followed the request. */
  #onResponse: (() => void) | undefined;

  constructor(stream: Stream, { head, bodyBytes }: PlainRequest) {
    super({ allowHalfOpen: true });
    this.#stream = stream;
    this.#body = new BodyScanner(bodyBytes);
    this.on('error', () => undefined);
    stream.on('data', (chunk: Buffer) => this.#read(chunk));
    stream.on('end', () => {
      this.push(this.#responseHead);
      this.push(null);
    });
    stream.on('close', () => {
      if (stream.errored || !stream.readableEnded || this.readableEnded)
        this.destroy(stream.errored ?? undefined);
      else this.once('end', () => this.destroy());
    });
    if (stream.destroyed) this.destroy(stream.errored ?? undefined);
    else stream.write(head);
  }

  get undelivered(): number {
    return (
      undeliveredBytes(this.#stream) +
      this.writableLength -
      Math.min(this.writableLength, this.#stream.writableLength)
    );
  }

  override _read(): void {
    this.#stream.resume();
  }

  override _write(bytes: Buffer, encoding: BufferEncoding, done: Done): void {
    const length = this.#response === 'upgraded' ? bytes.length : this.#body.take(bytes);
    const rest = (): void => this._write(bytes.subarray(length), encoding, done);
    if (length > 0) this.#stream.write(bytes.subarray(0, length), (error) => (error ? done() : rest()));
    else if (bytes.length === 0) done();
    else if (this.#response === 'awaited') this.#onResponse = rest;
    else this._final(done);
  }

  override _final(done: Done): void {
    this.#stream.end(() => done());
  }

  override _destroy(error: Error | null, done: Done): void {
    const stream = this.#stream;
    if (stream.closed) done(error);
    else stream.destroy(error ?? undefined).once('close', () => done(error ?? stream.errored));
  }

  #read(chunk: Buffer): void {
    if (this.#response !== 'awaited') {
      if (!this.push(chunk)) this.#stream.pause();
      return;
    }
    const bytes = Buffer.concat([this.#responseHead, chunk]);
    const head = parseHead(bytes.toString('latin1'));
    this.#responseHead = head || bytes.length > LONGEST_HEAD ? Buffer.alloc(0) : bytes;
    if (this.#responseHead === bytes) return;

    const status = Number(/^HTTP\/1\.\d (\d{3})/.exec(head?.firstLine ?? '')?.[1]);
    if (status === 101) this.#response = 'upgraded';
    else if (!(status < 200)) this.#response = 'final';
    const passed = bytes.subarray(0, head?.length);
    if (!this.push(head && status >= 200 ? formatHead(head.firstLine, head, ['Connection: close']) : passed))
      this.#stream.pause();
    if (this.#response !== 'awaited') this.#onResponse?.();
    if (passed.length < bytes.length) this.#read(bytes.subarray(passed.length));
  }
}
