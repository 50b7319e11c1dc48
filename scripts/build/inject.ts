import { readFileSync, writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { ACCESS, ElfImage, roundUp, SEGMENT } from './elf.ts';
import { dropOtherLanguages } from './languages.ts';
import type { Platform } from './platforms.ts';

// How Node finds the program that was put into it: https://nodejs.org/api/single-executable-applications.html
const RESOURCE = 'NODE_SEA_BLOB';
const FUSE = 'NODE_SEA_FUSE_fce680ab2cc467b6e072b8b5df1996b2';
const NOTE_HEADER_BYTES = 12;

const PE_OFFSET_FIELD = 0x3c;
/** From the PE signature to the certificate table's entry, in a 64-bit image. */
const CERTIFICATE_ENTRY = { offset: 168, bytes: 8 };

interface Postject {
  inject(file: string, resource: string, data: Buffer, options: object): Promise<void>;
}

/** Makes a Linux executable of an image that holds all that it should. */
export type FinishElf = (image: ElfImage) => Buffer;

/** Writes a copy of `node` that runs the program in `blob`. */
export async function inject(
  node: string,
  blob: Buffer,
  output: string,
  { os }: Platform,
  finishElf: FinishElf = forHostGlibc,
): Promise<void> {
  const original = readFileSync(node);
  if (os === 'win') dropAuthenticode(original);
  writeFileSync(output, os === 'linux' ? finishElf(imageWith(original, blob)) : original, { mode: 0o755 });
  if (os === 'linux') return;
  const postject = createRequire(import.meta.url)('postject') as Postject;
  await postject.inject(output, RESOURCE, blob, { sentinelFuse: FUSE, machoSegmentName: 'NODE_SEA' });
}

/** Node's signature would no longer fit the file, and a broken one looks worse to Windows than none. */
function dropAuthenticode(image: Buffer): void {
  const entry = image.readUInt32LE(PE_OFFSET_FIELD) + CERTIFICATE_ENTRY.offset;
  image.fill(0, entry, entry + CERTIFICATE_ENTRY.bytes);
}

/**
 * postject keeps Node's symbols, a sixth of a file that Terraform hashes at every command. `strip` breaks its
 * result, and handles only its own processor's files.
 */
function imageWith(node: Buffer, blob: Buffer): ElfImage {
  const fuse = node.indexOf(`${FUSE}:0`);
  if (fuse < 0) throw new Error('This Node cannot be made into a single executable.');
  node.write(`${FUSE}:1`, fuse);

  const start = NOTE_HEADER_BYTES + roundUp(RESOURCE.length + 1, 4);
  const note = Buffer.alloc(start + roundUp(blob.length, 4));
  note.writeUInt32LE(RESOURCE.length + 1, 0);
  note.writeUInt32LE(blob.length, 4);
  note.write(RESOURCE, NOTE_HEADER_BYTES);
  blob.copy(note, start);

  const image = new ElfImage(node, dropOtherLanguages(node));
  image.headers.push(image.describe(SEGMENT.note, image.load(note, ACCESS.read), 4));
  return image;
}

/** The executable starts as Node itself does. */
export function forHostGlibc(image: ElfImage): Buffer {
  const table = image.roomForTable;
  image.tableAt(table.address).copy(table.bytes);
  return image.finish(table, image.entry);
}
