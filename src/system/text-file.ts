import { closeSync, constants, fstatSync, openSync, promises, readFileSync, type Stats } from 'node:fs';
import type { FileHandle } from 'node:fs/promises';
import { setTimeout as sleep } from 'node:timers/promises';
import { legacyHookDecode } from '@exodus/bytes/encoding-lite.js';
import { LIMITS } from '../model/limits.ts';
import { errnoOf, messageOf } from '../model/problem.ts';

/** Its message completes "cannot be read: ...". */
export class UnreadableFile extends Error {
  readonly absent: boolean;
  readonly denied: boolean;

  constructor(reason: string, code?: string) {
    super(reason);
    this.absent = code === 'ENOENT';
    this.denied = code === 'EACCES';
  }
}

// Opening a pipe that has no writer would otherwise block for ever.
const OPEN_FLAGS = constants.O_RDONLY | constants.O_NONBLOCK;
const PIPE_POLL_MS = 10;

/** A pipe gives its text only once, so this process keeps it. */
const pipes = new Map<string, Promise<string>>();

/** Reads UTF-8, or UTF-16 as PowerShell's `>` writes it. A device such as /dev/null is empty. */
export function readTextFile(path: string, maxBytes: number): string {
  let descriptor: number | undefined;
  try {
    descriptor = openSync(path, OPEN_FLAGS);
    return hasContent(fstatSync(descriptor), maxBytes) ? decodeText(readFileSync(descriptor)) : '';
  } catch (error) {
    throw error instanceof UnreadableFile ? error : explain(error);
  } finally {
    if (descriptor !== undefined) closeSync(descriptor);
  }
}

/** The same for the sidecar, which must keep answering while a network drive does not. */
export async function loadTextFile(path: string, maxBytes: number): Promise<string> {
  return decodeText(await loadFile(path, maxBytes));
}

export async function loadFile(path: string, maxBytes: number): Promise<Buffer> {
  let file: FileHandle | undefined;
  try {
    file = await promises.open(path, OPEN_FLAGS);
    return hasContent(await file.stat(), maxBytes) ? await file.readFile() : Buffer.alloc(0);
  } catch (error) {
    throw error instanceof UnreadableFile ? error : explain(error);
  } finally {
    await file?.close();
  }
}

/** Like `loadTextFile`, but it also reads a pipe to its end, such as the shell's `<(...)`. */
export async function loadTextOrPipe(path: string, maxBytes: number): Promise<string> {
  const stats = await promises.stat(path).catch(() => undefined);
  if (!stats?.isFIFO()) return loadTextFile(path, maxBytes);
  const text = pipes.get(path) ?? readPipe(path, maxBytes);
  pipes.set(path, text);
  return text;
}

async function readPipe(path: string, maxBytes: number): Promise<string> {
  const deadline = performance.now() + LIMITS.pipeMs;
  const bytes = Buffer.allocUnsafe(maxBytes + 1);
  let [length, pipe]: [number, FileHandle?] = [0];
  try {
    pipe = await promises.open(path, OPEN_FLAGS);
    for (let got: number | undefined; got !== 0; length += got ?? 0) {
      if (length > maxBytes) throw overLimit(maxBytes);
      if (performance.now() > deadline)
        throw new UnreadableFile(`it is a pipe that did not end in ${LIMITS.pipeMs / 1000} s`);
      got = await pipe.read(bytes, length).then(({ bytesRead }) => bytesRead, waitIfEmpty);
    }
  } catch (error) {
    throw error instanceof UnreadableFile ? error : explain(error);
  } finally {
    await pipe?.close();
  }
  if (length > 0) return decodeText(bytes.subarray(0, length));
  throw new UnreadableFile(
    'it is an empty pipe. A pipe can be read only once, and an apply reads it again after its plan',
  );
}

function waitIfEmpty(error: unknown): Promise<undefined> {
  if (errnoOf(error) !== 'EAGAIN') throw error;
  return sleep(PIPE_POLL_MS, undefined);
}

function overLimit(maxBytes: number): UnreadableFile {
  return new UnreadableFile(`it is over the limit of ${maxBytes / 2 ** 20} MiB`);
}

function hasContent(stats: Stats, maxBytes: number): boolean {
  if (stats.isCharacterDevice()) return false;
  if (!stats.isFile()) throw new UnreadableFile(`it is ${stats.isDirectory() ? 'a folder' : 'not a file'}`);
  if (stats.size > maxBytes) throw overLimit(maxBytes);
  return true;
}

function explain(error: unknown): UnreadableFile {
  const code = errnoOf(error);
  if (code === 'ENOENT' || code === 'ENOTDIR') return new UnreadableFile('it does not exist', 'ENOENT');
  if (code === 'EACCES' || code === 'EPERM') return new UnreadableFile('permission is denied', 'EACCES');
  return new UnreadableFile(code ?? messageOf(error));
}

/** UTF-8, or whatever a byte order mark says. */
export function decodeText(bytes: Uint8Array): string {
  return legacyHookDecode(bytes, 'utf-8');
}
