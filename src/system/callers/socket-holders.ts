// Which process has a socket open, on Linux.
import { readdirSync, readlinkSync } from 'node:fs';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { orElse } from '../proc.ts';

const MOST_REMEMBERED = 8;
/** A search lets the relays work this often. */
const SLICE_MS = 1;

/** Where sockets were found last, newest first. A client's next socket tends to be next to its last. */
let recent: readonly { readonly pid: number; readonly descriptor: number }[] = [];

function numbersIn(folder: string): number[] {
  const numbers = orElse([], () => readdirSync(folder)).map(Number);
  return numbers.filter((number) => number >= 0).sort((one, other) => other - one);
}

/** Every descriptor that this user may see, the likeliest first. Listing a thousand of them takes milliseconds. */
function* descriptors(): Generator<(typeof recent)[number]> {
  for (const { pid, descriptor } of recent)
    for (const step of [0, 1, -1, 2]) yield { pid, descriptor: descriptor + step };
  for (const pid of numbersIn('/proc'))
    for (const descriptor of numbersIn(`/proc/${pid}/fd`)) yield { pid, descriptor };
}

/** The PID of a process that holds each socket, by inode. Another user's and another container's are hidden. */
export async function findHolders(inodes: readonly string[]): Promise<Map<string, number>> {
  const wanted = new Map(inodes.map((inode) => [`socket:[${inode}]`, inode]));
  const holders = new Map<string, number>();
  if (wanted.size === 0) return holders;
  let pauseAt = performance.now() + SLICE_MS;
  for (const place of descriptors()) {
    const link = orElse('', () => readlinkSync(`/proc/${place.pid}/fd/${place.descriptor}`));
    const inode = wanted.get(link);
    if (inode !== undefined) {
      holders.set(inode, place.pid);
      wanted.delete(link);
      recent = [place, ...recent.filter(({ pid }) => pid !== place.pid)].slice(0, MOST_REMEMBERED);
      if (wanted.size === 0) break;
    }
    if (performance.now() > pauseAt) pauseAt = await nextTurn().then(() => performance.now() + SLICE_MS);
  }
  return holders;
}
