import type { LedgerEntry, SidecarStatus } from '../control/messages.ts';
import { askAll, STRANGER_PATIENCE_MS } from '../control/sidecars.ts';
import type { Owner } from '../model/lease.ts';
import { describeTunnel } from '../model/ports/wording.ts';
import { type Problem, type ProblemCode, TITLES } from '../model/problem.ts';
import type { ListenAddress } from '../model/tunnel.ts';
import type { Log } from './log.ts';
import type { Holdings } from './ports/holdings.ts';
import { partiesAt } from './ports/ports.ts';
import type { Runs } from './runs.ts';

/** Warnings of a dial that went on, which are no route's last error. */
const NOT_FAILURES: readonly ProblemCode[] = ['host-key-accepted', 'ssh-config-keyword'];

/** A flood of failures is passed to other sidecars no more often than this. */
const TELL_AGAIN_MS = 1000;

/** Gets what went wrong into the log, into `status`, and to the runs that it concerns. */
export class Reporter {
  lastError: SidecarStatus['lastError'] = null;
  readonly #runs: Runs;
  readonly #holdings: Holdings;
  readonly #log: Log;
  readonly #justTold = new Set<string>();

  constructor(runs: Runs, holdings: Holdings, log: Log) {
    this.#runs = runs;
    this.#holdings = holdings;
    this.#log = log;
  }

  record(problem: Problem): void {
    const repeated = problem.code === this.lastError?.code && problem.cause === this.lastError.cause;
    if (!repeated) this.#log(`${TITLES[problem.code]}: ${problem.cause}`);
    if (!NOT_FAILURES.includes(problem.code)) this.lastError = { ...problem, at: new Date().toISOString() };
  }

  /** For what concerns the whole route. Default: every run. */
  warn(problem: Problem, owners: readonly Owner[] = this.#runs.all.map(({ owner }) => owner)): void {
    this.record(problem);
    for (const owner of owners) this.#runs.find(owner)?.warnings.add(problem);
    this.#holdings.publish();
  }

  /** Whose dependent it was is not known, so every run that has the port is told, in other sidecars too. */
  connectionFailed(place: ListenAddress | undefined, problem: Problem): void {
    if (!place) {
      this.warn(problem);
      return;
    }
    this.warnAt(place, problem);
    if (place.bastion === undefined && this.#holdings.listenerAt(place)?.isShared !== false)
      this.#tellOthers(place, problem).catch(() => undefined);
  }

  warnAt(place: ListenAddress, problem: Problem): void {
    this.#warnHolders(
      this.#holdings.tunnels.at(place).flatMap(({ entries }) => entries),
      problem,
    );
  }

  cutOff(entries: readonly LedgerEntry[], problem: Problem): void {
    this.#warnHolders(entries, problem);
  }

  #warnHolders(entries: readonly LedgerEntry[], problem: Problem): void {
    this.record(problem);
    const news = entries.filter((entry) =>
      this.#runs.find(entry.lease.owner)?.warnings.add(problem, describeTunnel(entry)),
    );
    if (news.length > 0) this.#holdings.publish();
  }

  async #tellOthers(place: ListenAddress, problem: Problem): Promise<void> {
    const event = `${place.port} ${problem.cause}`;
    if (this.#justTold.has(event)) return;
    this.#justTold.add(event);
    setTimeout(() => this.#justTold.delete(event), TELL_AGAIN_MS).unref();
    const others = partiesAt(await this.#holdings.peers(), place).filter(
      ({ health }) => health === 'running',
    );
    await askAll(
      others.map(({ files }) => files),
      'failed',
      { place, problem },
      { patienceMs: STRANGER_PATIENCE_MS },
    );
  }
}
