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

/** Connections that follow one another keep it open, and so need not open it each. */
const IDLE_MS = 50;

interface Kept {
  readonly output: Promise<StandardError | undefined>;
  readonly late: Set<string>;
}

export class KeptOutputs {
  /** By the run's PID. */
  readonly #kept = new Map<number, Kept>();
  #idle: NodeJS.Timeout | undefined;

  /** `open` and `exec` wait for their tunnels themselves. On other systems than Linux, it would take a program's start. */
  keep(leases: Table): void {
    if (process.platform !== 'linux') return;
    clearTimeout(this.#idle);
    this.#idle = undefined;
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

  /** For when no connection is left. What waits to be written is written at once, since the sidecar may now exit. */
  closeWhenIdle(): void {
    const closeAll = (): void => this.close([...this.#kept.keys()]);
    if ([...this.#kept.values()].some(({ late }) => late.size > 0)) closeAll();
    else if (this.#kept.size > 0) this.#idle ??= setTimeout(closeAll, IDLE_MS).unref();
  }

  close(pids: readonly number[]): void {
    for (const pid of pids) {
      const kept = this.#kept.get(pid);
      this.#kept.delete(pid);
      void kept?.output.then((output) => output?.writeAndClose([...kept.late].join('')));
    }
  }
}
