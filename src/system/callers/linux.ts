import { readlinkSync } from 'node:fs';
import { orElse, readStat } from '../proc.ts';
import {
  type Ancestor,
  ancestorsFrom,
  type Caller,
  type CallerSearch,
  type Ends,
  unixUser,
} from './caller.ts';
import { openSocketLookup, type SocketLookup } from './socket-diag.ts';
import { findHolders } from './socket-holders.ts';
import { findInTables, type SocketRow } from './socket-table.ts';

/** Clients connect in bursts, and a walk through /proc costs more than all the rest. No PID comes round again so soon. */
const LINEAGE_LASTS_MS = 100;

let lastWalk: { readonly at: number; readonly ancestors: Ancestor[] } | undefined;

function readAncestors(holder: number): Ancestor[] {
  const recent = lastWalk && performance.now() - lastWalk.at < LINEAGE_LASTS_MS ? lastWalk.ancestors : [];
  if (recent[0]?.pid === holder) return recent;
  const ancestors = ancestorsFrom(holder, (pid) => {
    const facts = readStat(pid);
    return facts && { ...facts, program: orElse('', () => readlinkSync(`/proc/${pid}/exe`)) };
  });
  lastWalk = { at: performance.now(), ancestors };
  return ancestors;
}

/** The clients' own sockets, where they are still open. */
async function findOpenSockets(
  connections: readonly Ends[],
  lookUp: SocketLookup,
): Promise<Map<Ends, SocketRow>> {
  const exact = connections.map((ends) => [ends, lookUp(ends)] as const);
  const listed = await findInTables(exact.filter(([, row]) => !row).map(([ends]) => ends));
  const open = new Map<Ends, SocketRow>();
  // A closed socket is listed as root's, with no inode.
  for (const [ends, row] of [...exact, ...listed]) if (row && row.inode !== '0') open.set(ends, row);
  return open;
}

async function findCallers(
  connections: readonly Ends[],
  lookUp: SocketLookup,
): Promise<(Caller | undefined)[]> {
  const sockets = await findOpenSockets(connections, lookUp);
  const holders = await findHolders([...sockets.values()].map(({ inode }) => inode));
  const lineages = new Map([...new Set(holders.values())].map((pid) => [pid, readAncestors(pid)]));
  const lineageOf = (inode: string): Ancestor[] => lineages.get(holders.get(inode) ?? 0) ?? [];
  // A client that has left meanwhile must not pass for one that belongs to no run.
  const unseen = [...sockets].filter(([, { inode }]) => lineageOf(inode).length === 0).map(([ends]) => ends);
  const stillOpen = await findOpenSockets(unseen, lookUp);
  return connections.map((ends) => {
    const socket = unseen.includes(ends) ? stillOpen.get(ends) : sockets.get(ends);
    return socket && { ...unixUser(socket.uid), ancestors: lineageOf(socket.inode) };
  });
}

export function linuxCallers(privateFolder: string): CallerSearch {
  const lookUp = openSocketLookup(privateFolder);
  return {
    needs: "/proc with the kernel's table of TCP sockets, which WSL 1 lacks",
    find: (connections) => findCallers(connections, lookUp),
  };
}
