import { isAlive, isStillRunning, processTable } from '../system/processes/processes.ts';
import { isSameOwner, type Owner } from '../model/lease.ts';
import { Warnings } from './warnings.ts';

export interface Run {
  readonly owner: Owner;
  /** An ephemeral tunnel was closed, and the run's next phase will open it again. */
  keepsLogin: boolean;
  /** Requests of this run that are still being served. */
  opening: number;
  readonly warnings: Warnings;
  /** The PIDs of the plugins that have opened a tunnel. */
  readonly plugins: Set<number>;
  /** The PID of the first plugin that came with each topic. */
  readonly firstComers: Map<string, number>;
  /** The PIDs of the plugins that have each provider block. */
  readonly aliases: Map<string, Set<number>>;
  checkedAt: number;
}

/** The Terraform processes that this sidecar serves. `reap` finds those that have ended, however they did. */
export class Runs {
  readonly #runs = new Set<Run>();
  readonly #onEnded: (owner: Owner) => void;

  constructor(onEnded: (owner: Owner) => void) {
    this.#onEnded = onEnded;
  }

  get all(): Run[] {
    return [...this.#runs];
  }

  find(owner: Owner): Run | undefined {
    return this.all.find((run) => isSameOwner(run.owner, owner));
  }

  admit(owner: Owner): Run {
    if (!Number.isInteger(owner.pid) || owner.pid < 1) throw new Error('The request names no owner.');
    const run = this.find(owner) ?? {
      owner,
      keepsLogin: false,
      opening: 0,
      warnings: new Warnings(),
      plugins: new Set(),
      firstComers: new Map(),
      aliases: new Map(),
      checkedAt: 0,
    };
    this.#runs.add(run);
    return run;
  }

  dismiss(run: Run): void {
    this.#runs.delete(run);
    run.warnings.forgetOutput();
  }

  async reap(except?: Run): Promise<void> {
    for (const run of this.all) {
      if (run === except || (await this.#isRunning(run)) || !this.#runs.delete(run)) continue;
      run.warnings.showAfterRun();
      this.#onEnded(run.owner);
    }
  }

  async #isRunning(run: Run): Promise<boolean> {
    const now = performance.now();
    if (now - run.checkedAt < processTable.pollMs) return isAlive(run.owner.pid);
    run.checkedAt = now;
    return isStillRunning(run.owner);
  }
}
