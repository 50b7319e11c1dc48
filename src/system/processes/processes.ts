import { errnoOf } from '../../model/problem.ts';
import { linuxProcesses } from './linux.ts';
import { macosProcesses } from './macos.ts';
import type { ProcessTable } from './table.ts';
import { windowsProcesses } from './windows.ts';

export interface ProcessIdentity {
  readonly pid: number;
  /** In the system's own words; empty if it could not be asked. */
  readonly startedAt: string;
}

const TABLES: Partial<Record<NodeJS.Platform, ProcessTable>> = {
  linux: linuxProcesses,
  win32: windowsProcesses,
};

export const processTable: ProcessTable = TABLES[process.platform] ?? macosProcesses;

/** Signal 0 only asks; nothing is delivered. */
export function isAlive(pid: number | undefined): boolean {
  if (pid === undefined || pid <= 0) return false;
  try {
    return process.kill(pid, 0);
  } catch (error) {
    return errnoOf(error) === 'EPERM';
  }
}

export async function identify(pid: number): Promise<ProcessIdentity> {
  return { pid, startedAt: (await processTable.describe(pid))?.startedAt ?? '' };
}

/** False for a zombie, and for a later process that got the same PID. */
export async function isStillRunning({ pid, startedAt }: ProcessIdentity): Promise<boolean> {
  if (!isAlive(pid)) return false;
  const facts = await processTable.describe(pid);
  if (!facts) return isAlive(pid);
  return !facts.zombie && (startedAt === '' || facts.startedAt === startedAt);
}
