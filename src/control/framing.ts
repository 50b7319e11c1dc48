import type { Socket } from 'node:net';
import { LIMITS } from '../model/limits.ts';

const NEWLINE = 0x0a;

export function encodeMessage(message: object): string {
  return `${JSON.stringify(message)}\n`;
}

/** Passes on each line of JSON until `take` returns true. Undefined stands for the end, too much, or anything else. */
export function readMessages(socket: Socket, take: (message: unknown) => boolean): void {
  let chunks: Buffer[] = [];
  let size = 0;
  const onClose = (): void => void take(undefined);
  const onData = (chunk: Buffer): void => {
    const end = chunk.indexOf(NEWLINE);
    chunks.push(end < 0 ? chunk : chunk.subarray(0, end));
    size += end < 0 ? chunk.length : end + 1;
    const tooLong = size > LIMITS.controlMessageBytes;
    if (end < 0 && !tooLong) return;
    const message = tooLong ? undefined : parseJson(Buffer.concat(chunks));
    [chunks, size] = [[], 0];
    if (take(message) || message === undefined) socket.off('data', onData).off('close', onClose);
    else onData(chunk.subarray(end + 1));
  };
  socket.on('data', onData).once('close', onClose);
}

/** The connection's next line of JSON; undefined if it ended first, or sent too much or anything else. */
export function readMessage(socket: Socket): Promise<unknown> {
  return new Promise((resolve) => {
    readMessages(socket, (message) => {
      resolve(message);
      return true;
    });
  });
}

function parseJson(bytes: Buffer): unknown {
  try {
    return JSON.parse(bytes.toString());
  } catch {
    return undefined;
  }
}
