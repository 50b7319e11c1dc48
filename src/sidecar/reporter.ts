import type { SidecarStatus } from '../control/messages.ts';
import { sidecarFiles } from '../control/sidecar-files.ts';
import { ask, OTHER_RUN_PATIENCE_MS } from '../control/sidecars.ts';
import type { Owner } from '../model/lease.ts';
import type { HeldLease, Table } from '../model/ports/table.ts';
import { describeTunnel } from '../model/ports/wording.ts';
import { type Problem, type ProblemCode, TITLES } from '../model/problem.ts';
import { openStandardError, warningText } from '../system/standard-error.ts';
import { KeptOutputs } from './kept-outputs.ts';
import type { Log } from './log.ts';
import type { Runs } from './runs.ts';

/** Warnings of a dial that went on, which are no route's last error. */
const NOT_FAILURES: readonly ProblemCode[] = ['host-key-accepted', 'ssh-config-keyword'];

/** A flood of failures is passed to others no more often than this. */
const TELL_AGAIN_MS = 1000;

export interface ReporterHost {
  readonly folder: string;
  readonly name: string;
  readonly runs: Runs;
  readonly log: Log;
  /** A run has warnings waiting, or no longer. */
  warningsChanged(): void;
}

/** Gets what went wrong into the log, into `status`, and to the runs that it concerns. */
export class Reporter {
  lastError: SidecarStatus['lastError'] = null;
  readonly outputs = new KeptOutputs();
  readonly #host: ReporterHost;
  readonly #justTold = new Set<string>();

  constructor(host: ReporterHost) {
    this.#host = host;
  }

  record(problem: Problem): void {
    const repeated = problem.code === this.lastError?.code && problem.cause === this.lastError.cause;
    if (!repeated) this.#host.log(`${TITLES[problem.code]}: ${problem.cause}`);
    if (!NOT_FAILURES.includes(problem.code)) this.lastError = { ...problem, at: new Date().toISOString() };
  }

  /** For the run's next call. Default: every run. */
  queue(problem: Problem, owners: readonly Owner[] = this.#host.runs.all.map(({ owner }) => owner)): void {
    this.record(problem);
    for (const owner of owners) this.#host.runs.find(owner)?.warnings.add(problem);
    this.#host.warningsChanged();
  }

  /** For what a dependent suffers from, after which Terraform may never call the provider again. */
  announce(owner: Owner, problem: Problem, tunnel?: string): void {
    this.record(problem);
    if (this.outputs.addIfLate(owner.pid, problem)) return;
    const warnings = this.#host.runs.find(owner)?.warnings;
    if (!warnings?.add(problem, tunnel)) return;
    this.#host.warningsChanged();
    void warnings.showBeside(owner).then(() => this.#host.warningsChanged());
  }

  /** A connection through these leases has failed. */
  failed(leases: Table, problem: Problem): void {
    this.record(problem);
    for (const held of leases) void this.announceTo(held, problem, describeTunnel(held));
  }

  /** `otherRun` is the client's run, which has no lease on the port. */
  async refused(leases: Table, otherRun: Owner | undefined, problem: Problem): Promise<void> {
    this.record(problem);
    if (otherRun && this.#isNews(`${otherRun.pid} ${problem.cause}`))
      (await openStandardError(otherRun.pid))?.writeAndClose(warningText(problem));
    await Promise.all(leases.map((held) => this.announceTo(held, problem)));
  }

  /** To the run of a lease, which may be in another sidecar. */
  async announceTo(
    { sidecar, health, lease: { owner } }: HeldLease,
    problem: Problem,
    tunnel?: string,
  ): Promise<void> {
    if (sidecar === this.#host.name) this.announce(owner, problem, tunnel);
    else if (
      health === 'running' &&
      this.#isNews(`${sidecar} ${owner.pid} ${problem.cause} ${tunnel ?? ''}`)
    ) {
      const files = sidecarFiles(this.#host.folder, sidecar);
      await ask(files, 'announce', { owner, problem, tunnel }, { patienceMs: OTHER_RUN_PATIENCE_MS }).catch(
        () => undefined,
      );
    }
  }

  #isNews(event: string): boolean {
    if (this.#justTold.has(event)) return false;
    this.#justTold.add(event);
    setTimeout(() => this.#justTold.delete(event), TELL_AGAIN_MS).unref();
    return true;
  }
}
