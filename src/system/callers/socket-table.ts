// Linux's table of TCP sockets, in /proc/net. The kernel takes microseconds for each row, so socket-diag.ts comes first.
import { readFile } from 'node:fs/promises';
import { endianness } from 'node:os';
import { ipBytes } from '../../model/ip-bytes.ts';
import type { Ends } from './caller.ts';

export interface SocketRow {
  readonly uid: number;
  readonly inode: string;
}

const TABLES = ['tcp', 'tcp6'] as const;
type SocketTable = (typeof TABLES)[number];

/** The table is not read in one piece, so a row that moves meanwhile can be missed. */
const TRIES = 3;
const MAPPED_PREFIX = Buffer.from('00000000000000000000ffff', 'hex');
const LISTENING = '0A';

const readTable = (table: SocketTable): Promise<string> =>
  readFile(`/proc/net/${table}`, 'latin1').catch(() => '');

const hexPort = (port: number): string => port.toString(16).toUpperCase().padStart(4, '0');

/** As the kernel prints an end: the address in words of the processor's byte order, and the port. */
export function printedEnd({ host, port }: Ends['client'], table: SocketTable): string {
  const plain = ipBytes(host);
  // Java, for one, makes IPv4 connections from IPv6 sockets.
  const address = table === 'tcp6' && plain.length === 4 ? Buffer.concat([MAPPED_PREFIX, plain]) : plain;
  return `${(endianness() === 'LE' ? address.swap32() : address).toString('hex').toUpperCase()}:${hexPort(port)}`;
}

/** `fields` begin with the state. */
function rowOf(fields: string): SocketRow {
  const [, , , , uid, , inode = '0'] = fields.trim().split(/\s+/);
  return { uid: Number(uid), inode };
}

/** The clients' own sockets. */
export async function findInTables(connections: readonly Ends[]): Promise<Map<Ends, SocketRow>> {
  const found = new Map<Ends, SocketRow>();
  for (let tries = 0; tries < TRIES; tries++) {
    for (const table of TABLES) {
      if (found.size === connections.length) return found;
      const rows = await readTable(table);
      for (const ends of connections) {
        const both = `: ${printedEnd(ends.client, table)} ${printedEnd(ends.server, table)}`;
        const at = rows.indexOf(both);
        if (at >= 0) found.set(ends, rowOf(rows.slice(at + both.length, rows.indexOf('\n', at))));
      }
    }
  }
  return found;
}

export async function listeningSocket(port: number): Promise<SocketRow | undefined> {
  const rows = (await Promise.all(TABLES.map(readTable))).join('');
  const fields = new RegExp(`:${hexPort(port)} \\S+ (${LISTENING} .*)`).exec(rows)?.[1];
  return fields === undefined ? undefined : rowOf(fields);
}
