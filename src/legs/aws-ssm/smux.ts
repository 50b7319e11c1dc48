// The frames of smux, version 1, in which the agent carries many connections.

export const COMMAND = { open: 0, close: 1, data: 2, nothing: 3 } as const;

const VERSION = 1;
const HEADER_BYTES = 8;
const EMPTY: Buffer = Buffer.alloc(0);

export interface SmuxFrame {
  readonly command: number;
  readonly stream: number;
  readonly data: Buffer;
}

export function encodeFrame(command: number, stream: number, data = EMPTY): Buffer {
  const header = Buffer.from([VERSION, command, 0, 0, 0, 0, 0, 0]);
  header.writeUInt16LE(data.length, 2);
  header.writeUInt32LE(stream, 4);
  return Buffer.concat([header, data]);
}

/** Keeps no more than a header. A frame that comes in pieces is passed on as several. */
export class SmuxFrameReader {
  #header = EMPTY;
  #dataLeft = 0;
  #stream = 0;

  /** Undefined if the bytes are not smux. */
  read(bytes: Buffer): SmuxFrame[] | undefined {
    const frames: SmuxFrame[] = [];
    for (let rest = bytes; rest.length > 0;) {
      const piece = rest.subarray(0, this.#dataLeft || HEADER_BYTES - this.#header.length);
      rest = rest.subarray(piece.length);
      if (this.#dataLeft > 0) {
        this.#dataLeft -= piece.length;
        frames.push({ command: COMMAND.data, stream: this.#stream, data: piece });
        continue;
      }
      const header = Buffer.concat([this.#header, piece]);
      this.#header = header.length < HEADER_BYTES ? header : EMPTY;
      if (header.length < HEADER_BYTES) break;

      const [version, command] = [header.readUInt8(0), header.readUInt8(1)];
      [this.#dataLeft, this.#stream] = [header.readUInt16LE(2), header.readUInt32LE(4)];
      if (version !== VERSION || command > COMMAND.nothing) return undefined;
      if (command === COMMAND.data) continue;
      if (this.#dataLeft > 0) return undefined;
      frames.push({ command, stream: this.#stream, data: EMPTY });
    }
    return frames;
  }
}
