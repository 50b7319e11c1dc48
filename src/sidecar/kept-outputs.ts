// A run can end while its last client is still being looked up, or while that client's bytes are on their way. So its
// standard error is kept open for as long as it has connections. Whoever reads it from a pipe then waits for them too.
import { isCommand } from '../model/lease.ts';
import type { Table } from '../model/ports/table.ts';
import type { Problem } from '../model/problem.ts';
import {
  hasStandardError,
  openStandardError,
  type StandardError,
  warningText,
} from '../system/standard-error.ts';

interface Kept {
  readonly output: Promise<StandardError | undefined>;
  readonly late: Set<string>;
}

export class KeptOutputs {
  /** By the run's PID. */
  readonly #kept = new Map<number, Kept>();

  /** `open` and `exec` wait for their tunnels themselves. On other systems than Linux, it would take a program's start. */
  keep(leases: Table): void {
    if (process.platform !== 'linux') return;
    for (const { lease } of leases) {
      const { pid } = lease.owner;
      if (!isCommand(lease) && !this.#kept.has(pid))
        this.#kept.set(pid, { output: openStandardError(pid), late: new Set() });
    }
  }

  /** Whether the run has ended, and the problem will be written when its output is closed. */
  addIfLate(pid: number, problem: Problem): boolean {
    const kept = this.#kept.get(pid);
    if (!kept || hasStandardError(pid)) return false;
    kept.late.add(warningText(problem));
    return true;
  }

  /** Default: every run's. */
  close(pids: readonly number[] = [...this.#kept.keys()]): void {
    for (const pid of pids) {
      const kept = this.#kept.get(pid);
      this.#kept.delete(pid);
      void kept?.output.then((output) => output?.writeAndClose([...kept.late].join('')));
    }
  }
}
