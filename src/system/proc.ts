import { readFileSync } from 'node:fs';

export interface ProcessStat {
  readonly startedAt: string;
  readonly parentPid: number;
  readonly groupId: number;
  /** The device number of its terminal, or 0. */
  readonly terminalNumber: number;
  /** Another process group has its terminal. */
  readonly isInBackground: boolean;
  /** It has ended, and only waits for its parent to notice. */
  readonly zombie: boolean;
  readonly stopped: boolean;
}

/** Processes end and deny access at any moment of a search through /proc. */
export function orElse<T>(fallback: T, read: () => T): T {
  try {
    return read();
  } catch {
    return fallback;
  }
}

/** Empty if there is no such process. */
export function readProc(pid: number, file: string): string {
  return orElse('', () => readFileSync(`/proc/${pid}/${file}`, 'utf8'));
}

export function parseStat(stat: string): ProcessStat | undefined {
  // The name, in parentheses, may itself hold spaces and parentheses. proc(5) counts the state as field 3.
  const fields = stat.slice(stat.lastIndexOf(')') + 2).split(' ');
  const [state, parentPid, groupId, , terminalNumber, foregroundId] = fields;
  const startedAt = fields[22 - 3];
  if (startedAt === undefined) return undefined;
  return {
    startedAt,
    parentPid: Number(parentPid),
    groupId: Number(groupId),
    terminalNumber: Number(terminalNumber),
    isInBackground: Number(foregroundId) > 0 && foregroundId !== groupId,
    zombie: state === 'Z' || state === 'X',
    stopped: state === 'T',
  };
}

/** Undefined if there is no such process, or no /proc. */
export function readStat(pid: number): ProcessStat | undefined {
  // qemu, with which Docker runs another processor's images, makes up a process's own stat. Its start time then
  // differs from the one that others see, and they would take the process for ended. The thread's file is real.
  return parseStat(readProc(pid, pid === process.pid ? `task/${pid}/stat` : 'stat'));
}

/** The flags with which a descriptor was opened, or 0. */
export function descriptorFlags(pid: number, descriptor: number): number {
  return Number.parseInt(/^flags:\s*(\d+)/m.exec(readProc(pid, `fdinfo/${descriptor}`))?.[1] ?? '0', 8);
}
