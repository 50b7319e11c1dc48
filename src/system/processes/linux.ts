import { readProc, readStat } from '../proc.ts';
import type { ProcessTable } from './table.ts';

export const linuxProcesses: ProcessTable = {
  pollMs: 0,
  describe(pid) {
    const facts = readStat(pid);
    return Promise.resolve(
      facts && { ...facts, argv: () => readProc(pid, 'cmdline').split('\0').slice(0, -1) },
    );
  },
};
