import { readFileSync } from 'node:fs';
import { orElse } from '../../system/proc.ts';
import type { ProcessFacts, ProcessTable } from './table.ts';

function readProc(pid: number, file: string): string {
  return orElse('', () => readFileSync(`/proc/${pid}/${file}`, 'utf8'));
}

/** Empty if there is no such process. */
export function readStat(pid: number): string {
  // qemu, with which Docker runs another processor's images, makes up a process's own stat. Its start time then
  // differs from the one that others see, and they would take the process for ended. The thread's file is real.
  return readProc(pid, pid === process.pid ? `task/${pid}/stat` : 'stat');
}

export function parseStat(stat: string): Omit<ProcessFacts, 'argv'> | undefined {
  // The name, in parentheses, may itself hold spaces and parentheses. proc(5) counts the state as field 3.
  const fields = stat.slice(stat.lastIndexOf(')') + 2).split(' ');
  const [state, parentPid] = fields;
  const startedAt = fields[22 - 3];
  if (startedAt === undefined) return undefined;
  return { startedAt, parentPid: Number(parentPid), zombie: state === 'Z' || state === 'X' };
}

export const linuxProcesses: ProcessTable = {
  pollMs: 0,
  describe(pid) {
    const facts = parseStat(readStat(pid));
    return Promise.resolve(
      facts && { ...facts, argv: () => readProc(pid, 'cmdline').split('\0').slice(0, -1) },
    );
  },
};
