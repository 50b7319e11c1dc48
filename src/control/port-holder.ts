import { readdirSync, readFileSync } from 'node:fs';
import { descriptorsOf, isSocketAt, orElse, readProc } from '../system/proc.ts';

const LISTENING = '0A';

function listeningSocket(port: number): { uid: string; inode: string } | undefined {
  const suffix = `:${port.toString(16).toUpperCase().padStart(4, '0')}`;
  for (const table of ['tcp', 'tcp6']) {
    for (const row of orElse('', () => readFileSync(`/proc/net/${table}`, 'utf8')).split('\n')) {
      const [, local, , state, , , , uid = '', , inode = ''] = row.trim().split(/\s+/);
      if (state === LISTENING && local?.endsWith(suffix)) return { uid, inode };
    }
  }
  return undefined;
}

function hasSocket(pid: number, inode: string): boolean {
  return descriptorsOf(pid).some((descriptor) => isSocketAt(pid, descriptor, inode));
}

/** Names the program that listens on a local port, as far as this user may know. */
export function describePortHolder(port: number): string {
  if (process.platform === 'win32') return 'another program (`netstat -abno` names it)';
  const socket = listeningSocket(port);
  if (!socket) return `another program (\`lsof -i :${port}\` names it)`;
  const pid = readdirSync('/proc').find(
    (entry) => /^\d+$/.test(entry) && hasSocket(Number(entry), socket.inode),
  );
  if (pid === undefined) return `a process of the user with UID ${socket.uid}`;
  const name = readProc(Number(pid), 'comm').trim();
  return `the program ${JSON.stringify(name)} (PID ${pid})`;
}
