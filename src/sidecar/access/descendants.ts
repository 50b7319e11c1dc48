import { readdirSync } from 'node:fs';
import type { Owner } from '../../model/lease.ts';
import { descriptorsOf, isSocketAt, statOf } from '../../system/proc.ts';

const MOST_REMEMBERED = 16;
/** Ends a walk that PIDs, reused while it runs, have turned into a loop. */
const MOST_GENERATIONS = 256;

/** The processes that connected last, newest first. The next connection is likely theirs too. */
let recentClients: number[] = [];
let recentDescriptor = 0;

function holds(pid: number, inode: string): boolean {
  const isSocket = (descriptor: number): boolean => isSocketAt(pid, descriptor, inode);
  const highestFirst = (): number[] => descriptorsOf(pid).sort((one, other) => other - one);
  // Listing a thousand descriptors takes milliseconds, and a client's next socket tends to be next to its last.
  const near = [0, 1, -1, 2].map((step) => recentDescriptor + step);
  const found = near.find(isSocket) ?? highestFirst().find(isSocket);
  recentDescriptor = found ?? recentDescriptor;
  return found !== undefined;
}

/** Whether one of the owners, or a process that descends from one, has the socket open. */
export function isHeldByRun(inode: string, owners: readonly Owner[]): boolean {
  const verdicts = new Map<number, boolean>();
  const descends = (pid: number, generation = 0): boolean => {
    let verdict = verdicts.get(pid);
    if (verdict !== undefined) return verdict;
    const facts = statOf(pid);
    verdict =
      facts !== undefined &&
      generation < MOST_GENERATIONS &&
      (owners.some((owner) => owner.pid === pid && owner.startedAt === facts.startedAt) ||
        descends(facts.parentPid, generation + 1));
    verdicts.set(pid, verdict);
    return verdict;
  };
  const isClient = (pid: number): boolean => descends(pid) && holds(pid, inode);
  const newestFirst = (): number[] =>
    readdirSync('/proc')
      .map(Number)
      .filter((pid) => pid > 0 && !recentClients.includes(pid))
      .sort((one, other) => other - one);

  const client = recentClients.find(isClient) ?? newestFirst().find(isClient);
  if (client === undefined) return false;
  recentClients = [client, ...recentClients.filter((pid) => pid !== client)].slice(0, MOST_REMEMBERED);
  return true;
}
