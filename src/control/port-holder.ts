import { basename } from 'node:path';
import { findHolders } from '../system/callers/socket-holders.ts';
import { listeningSocket } from '../system/callers/socket-table.ts';
import { readProc } from '../system/proc.ts';
import { KEEPER_NAME } from './own-command.ts';

/** Names the program that listens on a local port, as far as this user may know. */
export async function describePortHolder(port: number): Promise<string> {
  if (process.platform === 'win32') return 'another program (`netstat -abno` names it)';
  const socket = await listeningSocket(port);
  if (!socket) return `another program (\`lsof -i :${port}\` names it)`;
  const pid = (await findHolders([socket.inode])).get(socket.inode);
  if (pid === undefined) return `a process of the user with UID ${socket.uid}`;
  const [program = '', ...args] = readProc(pid, 'cmdline').split('\0');
  if (args.includes('--sidecar') || args.includes(KEEPER_NAME))
    return `a jumphost sidecar of another runtime folder or release (PID ${pid})`;
  // The first argument may be a title that the program has made of all its arguments.
  return `the program ${JSON.stringify(basename(program.split(' ')[0] ?? ''))} (PID ${pid})`;
}
