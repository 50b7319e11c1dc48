import { readlinkSync } from 'node:fs';
import { orElse, statOf } from '../proc.ts';
import { type Ancestor, ancestorsFrom, type CallerSearch, unixUser } from './caller.ts';
import { holdersOf } from './socket-holders.ts';
import { clientSockets } from './socket-table.ts';

function ancestorsOf(holder: number): Ancestor[] {
  return ancestorsFrom(holder, (pid) => {
    const facts = statOf(pid);
    return facts && { ...facts, program: orElse('', () => readlinkSync(`/proc/${pid}/exe`)) };
  });
}

export const linuxCallers: CallerSearch = {
  needs: "/proc with the kernel's table of TCP sockets, which WSL 1 lacks",
  async find(connections) {
    const sockets = await clientSockets(connections);
    const holders = await holdersOf([...sockets.values()].map(({ inode }) => inode));
    const lineages = new Map([...new Set(holders.values())].map((pid) => [pid, ancestorsOf(pid)]));
    const lineageOf = (inode: string): Ancestor[] => lineages.get(holders.get(inode) ?? 0) ?? [];
    // A client that has left meanwhile must not pass for one that belongs to no run.
    const unseen = [...sockets]
      .filter(([, { inode }]) => lineageOf(inode).length === 0)
      .map(([ends]) => ends);
    const stillOpen = await clientSockets(unseen);
    return connections.map((ends) => {
      const socket = unseen.includes(ends) ? stillOpen.get(ends) : sockets.get(ends);
      return socket && { ...unixUser(socket.uid), ancestors: lineageOf(socket.inode) };
    });
  },
};
