import type { Socket } from 'node:net';
import type { ProcessIdentity } from '../processes/processes.ts';

/** A connection as the side that accepted it sees it. */
export interface Ends {
  readonly client: { readonly host: string; readonly port: number };
  readonly server: { readonly host: string; readonly port: number };
}

export interface Ancestor extends ProcessIdentity {
  /** The path or name of its executable. Empty if the system does not say. */
  readonly program: string;
}

/** The process at the other end of a connection. */
export interface Caller {
  /** For messages, such as `UID 1001`. */
  readonly user: string;
  readonly isThisUserOrRoot: boolean;
  /** The process itself, its parent and so on. Empty if it is hidden from this one, as in another container. */
  readonly ancestors: readonly Ancestor[];
}

/** How one system finds callers. */
export interface CallerSearch {
  /** What it needs to work, for the error if it does not. */
  readonly needs: string;
  /** For each connection, undefined if its client has closed it, or the system does not say. */
  find(connections: readonly Ends[]): Promise<(Caller | undefined)[]>;
}

/** Ends a walk that PIDs, reused while it runs, have turned into a loop. */
export const MOST_GENERATIONS = 256;

/** Without a zone, and as IPv4 if it only is mapped into IPv6. */
export function plainAddress(address: string): string {
  return address.replace(/^::ffff:(?=\d+\.)|%.*$/gi, '');
}

/** Undefined for a socket that is closed. */
export function endsOf({ localAddress, localPort, remoteAddress, remotePort }: Socket): Ends | undefined {
  if (!localAddress || !localPort || !remoteAddress || !remotePort) return undefined;
  return {
    client: { host: plainAddress(remoteAddress), port: remotePort },
    server: { host: plainAddress(localAddress), port: localPort },
  };
}

/** Whether an end as lsof and netstat print it, such as `[::1]:80`, is this one. */
export function isEnd(printed: string, { host, port }: Ends['client']): boolean {
  const [, address = '', digits] = /^\[?(.*?)\]?:(\d+)$/.exec(printed) ?? [];
  return Number(digits) === port && plainAddress(address) === host;
}

export function unixUser(uid: number): Omit<Caller, 'ancestors'> {
  return { user: `UID ${uid}`, isThisUserOrRoot: uid === 0 || uid === process.geteuid?.() };
}

export function ancestorsFrom(
  pid: number,
  describe: (pid: number) => (Omit<Ancestor, 'pid'> & { readonly parentPid: number }) | undefined,
): Ancestor[] {
  const ancestors: Ancestor[] = [];
  for (
    let facts;
    pid > 0 && ancestors.length < MOST_GENERATIONS && (facts = describe(pid));
    pid = facts.parentPid
  )
    ancestors.push({ pid, startedAt: facts.startedAt, program: facts.program });
  return ancestors;
}
