// As much of the 64-bit, little-endian ELF format as it takes to cut pages out of Node and add segments. See elf(5).

export const SEGMENT = {
  load: 1,
  dynamic: 2,
  interpreter: 3,
  note: 4,
  headers: 6,
  stack: 0x6474e551,
} as const;
export const ACCESS = { read: 4, readWrite: 6, readExecute: 5 } as const;

/** The largest page size of the processors that we build for. */
export const PAGE_BYTES = 0x10000;
export const HEADER_BYTES = 56;

const MAGIC = '7f454c460201';
const FIXED_ADDRESS = 2;
/** Offsets in the file's header. */
const FIELD = { type: 16, entry: 24, headers: 32, sections: 40, headerCount: 56, sectionCounts: 60 } as const;

export interface ProgramHeader {
  readonly type: number;
  readonly access: number;
  readonly offset: number;
  readonly address: number;
  readonly fileBytes: number;
  readonly memoryBytes: number;
  readonly alignment: number;
}

/** Bytes that the running program finds at an address. */
export interface Placed {
  readonly address: number;
  readonly bytes: Buffer;
}

/** Offsets in a file. */
export interface Range {
  readonly start: number;
  readonly end: number;
}

export const roundUp = (value: number, step: number): number => Math.ceil(value / step) * step;

/** 64-bit numbers, as C lays them out. */
export function words(...values: readonly number[]): Buffer {
  return Buffer.from(BigInt64Array.from(values, BigInt).buffer);
}

export function encodeHeaders(headers: readonly ProgramHeader[]): Buffer {
  return Buffer.concat(
    headers.map(({ type, access, offset, address, fileBytes, memoryBytes, alignment }) =>
      words(type + access * 2 ** 32, offset, address, address, fileBytes, memoryBytes, alignment),
    ),
  );
}

/** What stands for a segment once `gap` is cut out of the file. */
function around(gap: Range, header: ProgramHeader): ProgramHeader[] {
  const { offset, address, fileBytes, memoryBytes } = header;
  if (offset + fileBytes <= gap.start) return [header];
  if (offset >= gap.end) return [{ ...header, offset: offset - (gap.end - gap.start) }];
  const [kept, skipped] = [gap.start - offset, gap.end - offset];
  if (kept < 0 || skipped > fileBytes) throw new Error('What is unused in this Node spans several segments.');
  const rest = { fileBytes: fileBytes - skipped, memoryBytes: memoryBytes - skipped };
  return [
    { ...header, fileBytes: kept, memoryBytes: kept },
    { ...header, offset: gap.start, address: address + skipped, ...rest },
  ];
}

/** An executable to which segments can be added. Symbols and all else that is never loaded are left out of it. */
export class ElfImage {
  readonly entry: number;
  /** The original ones, and those of what was added since. */
  readonly headers: ProgramHeader[] = [];
  readonly #original: Buffer;
  readonly #added: Placed[] = [];
  /** The address of the file's first byte. */
  readonly #base: number;
  /** The pages that are left out of the file. What follows them keeps its address. */
  readonly #gap: Range;

  /** `unused` is a part of the file that nothing reads. */
  constructor(file: Buffer, unused: Range) {
    if (file.toString('hex', 0, 6) !== MAGIC || file.readUInt16LE(FIELD.type) !== FIXED_ADDRESS) {
      throw new Error(
        "This Node is not a 64-bit ELF executable with fixed addresses, as Node's releases are.",
      );
    }
    const word = (offset: number): number => Number(file.readBigUInt64LE(offset));
    this.entry = word(FIELD.entry);
    for (let index = 0; index < file.readUInt16LE(FIELD.headerCount); index++) {
      const at = word(FIELD.headers) + index * HEADER_BYTES;
      this.headers.push({
        type: file.readUInt32LE(at),
        access: file.readUInt32LE(at + 4),
        offset: word(at + 8),
        address: word(at + 16),
        fileBytes: word(at + 32),
        memoryBytes: word(at + 40),
        alignment: word(at + 48),
      });
    }
    this.#base = this.header(SEGMENT.load).address - this.header(SEGMENT.load).offset;
    const loaded = file.subarray(0, Math.max(...this.headers.map((one) => one.offset + one.fileBytes)));
    // One page stays, for `roomForTable`.
    const start = roundUp(unused.start, PAGE_BYTES) + PAGE_BYTES;
    this.#gap = { start, end: unused.end - (unused.end % PAGE_BYTES) };
    this.#original = Buffer.concat([loaded.subarray(0, start), loaded.subarray(this.#gap.end)]);
    this.headers.splice(0, Infinity, ...this.headers.flatMap((header) => around(this.#gap, header)));
  }

  /** Kernels before 5.18 look for the header table at its offset from the first address, so it lies before the gap. */
  get roomForTable(): Placed {
    const start = this.#gap.start - PAGE_BYTES;
    const bytes = this.#original.subarray(start, start + this.headers.length * HEADER_BYTES);
    return { address: this.#base + start, bytes };
  }

  /** The first of its type. */
  header(type: number): ProgramHeader {
    const found = this.headers.find((header) => header.type === type);
    if (found === undefined) throw new Error(`This Node has no segment of type ${type}.`);
    return found;
  }

  /** The original bytes from an address on. */
  read(address: number): Buffer {
    const segment = this.headers.findLast((one) => one.type === SEGMENT.load && one.address <= address);
    if (segment === undefined) throw new Error(`This Node has nothing at address ${address}.`);
    return this.#original.subarray(address - segment.address + segment.offset);
  }

  /** Adds a segment on the next free page. Its bytes may still be changed afterwards. */
  load(bytes: Buffer, access: number): Placed {
    const end = Math.max(...this.headers.map(({ address, memoryBytes }) => address + memoryBytes));
    const placed = { address: roundUp(end, PAGE_BYTES), bytes };
    this.#added.push(placed);
    this.headers.push({ ...this.describe(SEGMENT.load, placed, PAGE_BYTES), access });
    return placed;
  }

  /** A header for bytes within an added segment. */
  describe(type: number, { address, bytes: { length } }: Placed, alignment = 8): ProgramHeader {
    const offset = this.#offsetOf(address);
    return { type, access: ACCESS.read, offset, address, fileBytes: length, memoryBytes: length, alignment };
  }

  /** The file, in which the kernel reads the header table `table` and starts at `entry`. */
  finish(table: Placed, entry: number): Buffer {
    const file = Buffer.alloc(Math.max(...this.headers.map((one) => one.offset + one.fileBytes)));
    this.#original.copy(file);
    for (const { address, bytes } of this.#added) bytes.copy(file, this.#offsetOf(address));
    words(entry).copy(file, FIELD.entry);
    words(this.#offsetOf(table.address)).copy(file, FIELD.headers);
    file.writeUInt16LE(table.bytes.length / HEADER_BYTES, FIELD.headerCount);
    words(0).copy(file, FIELD.sections);
    file.writeUInt32LE(0, FIELD.sectionCounts);
    return file;
  }

  /** A header table that names its own place, from which the loader works out where the program lies. */
  tableAt(address: number, headers: readonly ProgramHeader[] = this.headers): Buffer {
    const own = this.describe(SEGMENT.headers, { address, bytes: encodeHeaders(headers) });
    return encodeHeaders(headers.map((header) => (header.type === SEGMENT.headers ? own : header)));
  }

  #offsetOf(address: number): number {
    const [offset, { start, end }] = [address - this.#base, this.#gap];
    return offset < start ? offset : offset - (end - start);
  }
}
