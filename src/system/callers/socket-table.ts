// Linux's table of TCP sockets, in /proc/net.
import { closeSync, openSync, readv } from 'node:fs';
import { endianness } from 'node:os';
import { promisify } from 'node:util';
import { ipBytes } from '../../model/ip-bytes.ts';
import { orElse } from '../proc.ts';
import type { Ends } from './caller.ts';

export interface SocketRow {
  readonly uid: number;
  readonly inode: string;
}

type Table = 'tcp' | 'tcp6';

/** The table is not read in one piece, so a row that moves meanwhile can be missed. */
const TRIES = 3;
/** The kernel gives less than a page for each buffer, and ends a call at the first that it does not fill. */
const BUFFER = { bytes: 2048, count: 16 };
const MAPPED_PREFIX = Buffer.from('00000000000000000000ffff', 'hex');
const LISTENING = '0A';

const readInto = promisify(readv);

/** Gives `visit` some rows at a time, until it returns true. The kernel makes them on another thread than this. */
async function scan(table: Table, visit: (rows: string) => boolean): Promise<void> {
  const file = orElse(undefined, () => openSync(`/proc/net/${table}`, 'r'));
  if (file === undefined) return;
  const bytes = Buffer.allocUnsafe(BUFFER.bytes * BUFFER.count);
  const buffers = Array.from({ length: BUFFER.count }, (_, at) =>
    bytes.subarray(at * BUFFER.bytes, (at + 1) * BUFFER.bytes),
  );
  try {
    for (let rest = ''; ;) {
      const { bytesRead } = await readInto(file, buffers);
      const text = rest + bytes.toString('latin1', 0, bytesRead);
      const end = text.lastIndexOf('\n') + 1;
      if (bytesRead === 0 || visit(text.slice(0, end))) return;
      rest = text.slice(end);
    }
  } finally {
    closeSync(file);
  }
}

const hexPort = (port: number): string => port.toString(16).toUpperCase().padStart(4, '0');

/** As the kernel prints an end: the address in words of the processor's byte order, and the port. */
export function printedEnd({ host, port }: Ends['client'], table: Table): string | undefined {
  const plain = ipBytes(host);
  if (table === 'tcp' && plain.length > 4) return undefined;
  // Java, for one, makes IPv4 connections from IPv6 sockets.
  const address = table === 'tcp6' && plain.length === 4 ? Buffer.concat([MAPPED_PREFIX, plain]) : plain;
  return `${(endianness() === 'LE' ? address.swap32() : address).toString('hex').toUpperCase()}:${hexPort(port)}`;
}

/** `fields` begin with the state. */
function rowOf(fields: string): SocketRow {
  const [, , , , uid, , inode = '0'] = fields.trim().split(/\s+/);
  return { uid: Number(uid), inode };
}

/** Adds the rows of the clients' sockets to `found`, and stops reading once it has them all. */
async function findIn(
  table: Table,
  connections: readonly Ends[],
  found: Map<Ends, SocketRow>,
): Promise<void> {
  const wanted = new Map<string, Ends>();
  const servers = new Set<string>();
  for (const ends of connections) {
    const [client, server] = [printedEnd(ends.client, table), printedEnd(ends.server, table)];
    if (found.has(ends) || client === undefined || server === undefined) continue;
    wanted.set(`${client} ${server}`, ends);
    servers.add(server);
  }
  if (wanted.size === 0) return;
  await scan(table, (rows) => {
    for (const server of servers) {
      for (let at = rows.indexOf(server); at >= 0; at = rows.indexOf(server, at + 1)) {
        const end = at + server.length;
        const both = rows.slice(Math.max(0, at - server.length - 1), end);
        const ends = wanted.get(both);
        if (ends && wanted.delete(both)) found.set(ends, rowOf(rows.slice(end, rows.indexOf('\n', end))));
      }
    }
    return wanted.size === 0;
  });
}

/** The clients' own sockets, where they are still open. */
export async function clientSockets(connections: readonly Ends[]): Promise<Map<Ends, SocketRow>> {
  const found = new Map<Ends, SocketRow>();
  for (let tries = 0; tries < TRIES && found.size < connections.length; tries++)
    for (const table of ['tcp', 'tcp6'] as const) await findIn(table, connections, found);
  // A closed socket is listed as root's, with no inode.
  return new Map([...found].filter(([, { inode }]) => inode !== '0'));
}

export async function listeningSocket(port: number): Promise<SocketRow | undefined> {
  const pattern = new RegExp(`:${hexPort(port)} \\S+ (${LISTENING} .*)`);
  let fields: string | undefined;
  for (const table of ['tcp', 'tcp6'] as const)
    if (fields === undefined) await scan(table, (rows) => (fields = pattern.exec(rows)?.[1]) !== undefined);
  return fields === undefined ? undefined : rowOf(fields);
}
