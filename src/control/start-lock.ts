import { randomBytes } from 'node:crypto';
import { readdirSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { JumphostError, messageOf } from '../model/problem.ts';
import { isAlive } from '../system/processes/processes.ts';

const LOCK_FILE = /^([\da-f]{12})\.([1-9]\d{0,8})-[\da-f]{8}\.lock$/;
/** Longer than any start. It ends a lock whose PID went to another process. */
const LONGEST_HOLD_MS = 45_000;

function liveLocks(folder: string, routeHash: string, longestHoldMs: number): string[] {
  return readdirSync(folder).filter((entry) => {
    const [, lockedHash, pid] = LOCK_FILE.exec(entry) ?? [];
    if (lockedHash !== routeHash) return false;
    const path = join(folder, entry);
    const madeAt = statSync(path, { throwIfNoEntry: false })?.mtimeMs ?? 0;
    if (isAlive(Number(pid)) && Math.abs(Date.now() - madeAt) < longestHoldMs) return true;
    rmSync(path, { force: true });
    return false;
  });
}

/**
 * Lets one plugin at a time start a sidecar for a route hash; returns the unlock, or undefined if another is at it.
 * Each contender makes a file of its own and then looks for others, so two can both lose but never both win,
 * and removing a dead contender's file cannot remove a live one's.
 */
export function tryStartLock(
  folder: string,
  routeHash: string,
  longestHoldMs = LONGEST_HOLD_MS,
): (() => void) | undefined {
  if (liveLocks(folder, routeHash, longestHoldMs).length > 0) return undefined;
  const own = `${routeHash}.${process.pid}-${randomBytes(4).toString('hex')}.lock`;
  try {
    writeFileSync(join(folder, own), '', { flag: 'wx', mode: 0o600 });
  } catch (error) {
    throw new JumphostError({
      code: 'runtime-folder',
      cause: `No file can be made in ${folder}: ${messageOf(error)}.`,
      remedy: 'Set JUMPHOST_RUNTIME_DIR to a folder that you can write.',
    });
  }
  const unlock = (): void => {
    process.off('exit', unlock);
    rmSync(join(folder, own), { force: true });
  };
  process.once('exit', unlock);
  if (liveLocks(folder, routeHash, longestHoldMs).every((entry) => entry === own)) return unlock;
  unlock();
  return undefined;
}
