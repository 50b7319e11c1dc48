// The few frames of SPDY/3.1 that a port-forward needs.

export const SYN_STREAM = 1;
export const SYN_REPLY = 2;
export const RST_STREAM = 3;
export const PING = 6;

const VERSION = 3;
const CONTROL_BIT = 0x8000;
const FIN = 1;
const CANCEL = 5;
const HEADER_BYTES = 8;
/** For the frames that are held until they are whole. The kubelet's are a few hundred bytes at most. */
const MOST_HELD_BYTES = 64 * 1024;

/** All header blocks of a connection are one zlib stream. This start says that it needs no dictionary. */
const ZLIB_START = Buffer.from([0x78, 0x01]);

export interface SpdyFrame {
  /** Undefined for data. */
  readonly type: number | undefined;
  /** The stream's, or the ping's. */
  readonly id: number;
  readonly isLast: boolean;
  readonly payload: Buffer;
}

function words(...values: number[]): Buffer {
  const bytes = Buffer.allocUnsafe(4 * values.length);
  values.forEach((value, index) => bytes.writeUInt32BE(value, 4 * index));
  return bytes;
}

function controlFrame(type: number, body: Buffer): Buffer {
  return Buffer.concat([words((CONTROL_BIT + VERSION) * 0x10000 + type, body.length), body]);
}

export function dataHeader(stream: number, length: number, isLast = false): Buffer {
  return words(stream, (isLast ? FIN << 24 : 0) + length);
}

export function pingFrame(id: number): Buffer {
  return controlFrame(PING, words(id));
}

export function resetFrame(stream: number): Buffer {
  return controlFrame(RST_STREAM, words(stream, CANCEL));
}

/** A deflate block that is not compressed. An empty one makes the reader hand over what it has. */
function storedBlock(bytes: Buffer): Buffer {
  const header = Buffer.alloc(5);
  header.writeUInt16LE(bytes.length, 1);
  header.writeUInt16LE(0xffff - bytes.length, 3);
  return Buffer.concat([header, bytes]);
}

/** Names must be in lower case. Stream 1 must be the first that is opened. */
export function synStream(stream: number, headers: Readonly<Record<string, string>>): Buffer {
  const pairs = Object.entries(headers);
  const texts = pairs.flat().flatMap((text) => [words(Buffer.byteLength(text)), Buffer.from(text)]);
  // No associated stream, and the priority that pings have, so that none overtakes the stream's data.
  const fields = Buffer.concat([words(stream), Buffer.alloc(6)]);
  return controlFrame(
    SYN_STREAM,
    Buffer.concat([
      fields,
      ...(stream === 1 ? [ZLIB_START] : []),
      storedBlock(Buffer.concat([words(pairs.length), ...texts])),
      storedBlock(Buffer.alloc(0)),
    ]),
  );
}

/** Cuts a stream into frames. The server's header blocks say nothing of use, so none is ever inflated. */
export class SpdyFrameReader {
  #bulkStream = 0;
  #held: Buffer | undefined;
  /** What is still to come of a data frame of a bulk stream. */
  #bulkBytes = 0;
  #endsBulk = false;

  /**
   * Throws at a frame that is malformed or too large. The streams 3, 7, 11 and so on carry bulk data, which is never
   * gathered: each piece is given as a frame of its own.
   */
  read(chunk: Buffer): SpdyFrame[] {
    let rest = this.#held ? Buffer.concat([this.#held, chunk]) : chunk;
    const frames: SpdyFrame[] = [];
    while (rest.length > 0) {
      const used = this.#bulkBytes > 0 ? this.#readBulk(rest, frames) : this.#readFrame(rest, frames);
      if (used === 0) break;
      rest = rest.subarray(used);
    }
    this.#held = rest.length > 0 ? rest : undefined;
    return frames;
  }

  #readBulk(bytes: Buffer, frames: SpdyFrame[]): number {
    const payload = bytes.subarray(0, this.#bulkBytes);
    this.#bulkBytes -= payload.length;
    const isLast = this.#endsBulk && this.#bulkBytes === 0;
    frames.push({ type: undefined, id: this.#bulkStream, isLast, payload });
    return payload.length;
  }

  #readFrame(bytes: Buffer, frames: SpdyFrame[]): number {
    if (bytes.length < HEADER_BYTES) return 0;
    const length = bytes.readUIntBE(5, 3);
    const stream = bytes.readInt32BE(0);
    // A control frame gives a negative number.
    if (length > 0 && stream % 4 === 3) {
      this.#bulkStream = stream;
      this.#bulkBytes = length;
      this.#endsBulk = hasFin(bytes);
      return HEADER_BYTES;
    }
    if (length > MOST_HELD_BYTES)
      throw new RangeError(`a frame is over the limit of ${MOST_HELD_BYTES} bytes`);
    if (bytes.length < HEADER_BYTES + length) return 0;
    frames.push(parse(bytes.subarray(0, HEADER_BYTES + length)));
    return HEADER_BYTES + length;
  }
}

function hasFin(header: Buffer): boolean {
  return (header.readUInt8(4) & FIN) !== 0;
}

function parse(frame: Buffer): SpdyFrame {
  const payload = frame.subarray(HEADER_BYTES);
  const isLast = hasFin(frame);
  const start = frame.readUInt16BE(0);
  if (start < CONTROL_BIT) return { type: undefined, id: frame.readUInt32BE(0), isLast, payload };
  if (start !== CONTROL_BIT + VERSION || payload.length < 4) throw new Error('a control frame is malformed');
  return { type: frame.readUInt16BE(2), id: payload.readUInt32BE(0), isLast, payload };
}
