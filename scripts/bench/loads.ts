import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import net from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { median } from './statistics.ts';

export const MIB = 1024 * 1024;
const BLOCK = randomBytes(MIB);
const SCRATCH = Buffer.alloc(MIB);
const REQUEST = randomBytes(64);

export interface Download {
  readonly socket: net.Socket;
  bytes: number;
}

/** Reads into one buffer, so that the reader costs little of what is measured. */
export function startDownload(port: number, onData?: (download: Download) => void): Download {
  const callback = (bytes: number): boolean => {
    download.bytes += bytes;
    onData?.(download);
    return true;
  };
  const download = {
    bytes: 0,
    socket: net.connect({ host: '127.0.0.1', port, onread: { buffer: SCRATCH, callback } }),
  };
  return download;
}

/** MiB/s, from before the connection is made. */
export async function download(port: number, ms: number): Promise<number> {
  const start = performance.now();
  const transfer = startDownload(port);
  await sleep(ms);
  transfer.socket.resetAndDestroy();
  return rate(transfer.bytes, start);
}

export async function downloadBytes(port: number, bytes: number): Promise<void> {
  const transfer = startDownload(port, (sofar) => sofar.bytes >= bytes && sofar.socket.resetAndDestroy());
  await once(transfer.socket, 'close');
  if (transfer.bytes < bytes) throw new Error(`The download ended after ${transfer.bytes} bytes.`);
}

/** MiB/s, until the target has read everything and closed. */
export async function upload(port: number, ms: number): Promise<number> {
  const start = performance.now();
  const socket = (await connect(port)).resume();
  while (performance.now() - start < ms) if (!socket.write(BLOCK)) await once(socket, 'drain');
  await once(socket.end(), 'close');
  return rate(socket.bytesWritten, start);
}

/** The median milliseconds of a 64-byte request and its answer, on one connection. */
export async function smallRequests(port: number, ms: number): Promise<number> {
  const socket = await connect(port);
  await ask(socket);
  const result = await medianTime(ms, () => ask(socket));
  socket.destroy();
  return result;
}

export function timedRequest(socket: net.Socket): Promise<number> {
  return timed(() => ask(socket));
}

/** The median milliseconds to connect and get a first answer. */
export function newConnections(port: number, ms: number): Promise<number> {
  return medianTime(ms, () => connectOnce(port));
}

export async function connectOnce(port: number): Promise<void> {
  (await openEchoed(port)).resetAndDestroy();
}

/** A connection that has been through to the target and back. */
export async function openEchoed(port: number): Promise<net.Socket> {
  const socket = await connect(port);
  await ask(socket);
  return socket;
}

export async function connect(port: number): Promise<net.Socket> {
  const socket = net.connect({ host: '127.0.0.1', port, noDelay: true });
  await once(socket, 'connect');
  return socket;
}

async function ask(socket: net.Socket): Promise<void> {
  socket.write(REQUEST);
  for (let left = REQUEST.length; left > 0;) left -= ((await once(socket, 'data')) as [Buffer])[0].length;
}

export async function medianTime(ms: number, step: () => Promise<unknown>): Promise<number> {
  const times: number[] = [];
  for (const end = performance.now() + ms; performance.now() < end;) times.push(await timed(step));
  return median(times);
}

export async function timed(step: () => Promise<unknown>): Promise<number> {
  const start = performance.now();
  await step();
  return performance.now() - start;
}

function rate(bytes: number, start: number): number {
  if (bytes === 0) throw new Error('Nothing was transferred.');
  return bytes / MIB / ((performance.now() - start) / 1000);
}

/** Opens a hundred at a time. */
export async function openManyEchoed(port: number, count: number): Promise<net.Socket[]> {
  const sockets: net.Socket[] = [];
  while (sockets.length < count)
    sockets.push(...(await Promise.all(Array.from({ length: 100 }, () => openEchoed(port)))));
  return sockets;
}
