import type { ProcessStat } from '../proc.ts';

export interface ProcessFacts extends Pick<ProcessStat, 'startedAt' | 'parentPid' | 'zombie'> {
  readonly argv: () => readonly string[];
}

export interface ProcessTable {
  /** Undefined if there is no such process, or the system does not say. */
  describe(pid: number): Promise<ProcessFacts | undefined>;
  /** How often a watcher can afford to call `describe`. */
  readonly pollMs: number;
}
