// What runs ask of a sidecar for their blocks: open, close, idle and mark.
import type { BlockOfRun, OpenRequest, OpenResult, RequestOf } from '../control/messages.ts';
import type { Session } from '../dial/session.ts';
import { withConsequences } from '../model/consequences.ts';
import type { HostKeys } from '../model/host-keys.ts';
import { isSameOwner, type Lease, type Owner } from '../model/lease.ts';
import { isLeaving, isUnsettled } from '../model/ports/lease-state.ts';
import type { Table } from '../model/ports/table.ts';
import { callersNotFound } from '../model/ports/wording.ts';
import { JumphostError, problemOf } from '../model/problem.ts';
import { formatListenAddress, formatSpec } from '../model/tunnel.ts';
import type { CallerFinder } from '../system/callers/finder.ts';
import type { HostKeyWitness } from './host-keys.ts';
import type { IdleWatch } from './idle.ts';
import type { Log } from './log.ts';
import { Claimant, type ClaimHost, type Grant } from './ports/claim.ts';
import type { Reporter } from './reporter.ts';
import type { Run, Runs } from './runs.ts';

export interface LeasesHost extends ClaimHost {
  readonly session: Session | undefined;
  readonly keyWitness: HostKeyWitness;
  readonly runs: Runs;
  readonly callers: CallerFinder;
  readonly reporter: Reporter;
  readonly idleWatch: IdleWatch;
  readonly log: Log;
  admit(owner: Owner): Run;
}

export class Leases {
  readonly #host: LeasesHost;

  constructor(host: LeasesHost) {
    this.#host = host;
  }

  async open(request: OpenRequest, signal: AbortSignal): Promise<OpenResult> {
    const { runs, session, callers, tunnels, log } = this.#host;
    const { lease, spec, listenAddress } = request;
    const run = this.#host.admit(lease.owner);
    // A new plugin is a new phase, and the apply may have mended what the plan could not log in with.
    if (!run.plugins.has(lease.plugin.pid)) session?.forgetFailure();
    run.plugins.add(lease.plugin.pid);
    run.opening++;
    try {
      // This run may need the ports of one that has only just ended.
      await runs.reap(run);
      const findsCallers = listenAddress.onBastion !== undefined || (await callers.works());
      if (!findsCallers && lease.access !== 'machine')
        throw new JumphostError(callersNotFound(callers.needs));
      const grant = await new Claimant(this.#host, request, findsCallers).claim(signal);
      if ('rule' in grant) return grant;
      if (grant.tunnel && grant.newLease && tunnels.leasesOf(grant.tunnel).length === 1)
        log(`Opened ${formatListenAddress(grant.tunnel.listenAddress)} for ${formatSpec(spec)}`);
      return await this.#awaitReadiness(grant, request, signal);
    } finally {
      run.opening--;
      // The run may have ended while its port was being bound.
      if (runs.find(run.owner) !== run) await this.endRun(run.owner);
    }
  }

  async share({ listenAddress, ends }: RequestOf<'share'>): Promise<boolean> {
    const { runs, store, sharing } = this.#host;
    await runs.reap();
    const ended = store.at(listenAddress).filter(({ id }) => ends.includes(id));
    const listens = await sharing.share(listenAddress, ended);
    for (const { lease } of ended) this.#dismissIfDone(lease.owner);
    return listens;
  }

  async close(request: RequestOf<'close'>): Promise<void> {
    const { owner, keepsLogin } = request;
    const run = this.#host.runs.find(owner);
    // A data source was read while planning, and is not read again for what the run has yet to do.
    if (!run || this.#ofBlock(request)[0]?.lease.form === 'data') {
      this.idle(request);
      return;
    }
    run.keepsLogin ||= keepsLogin;
    await this.#host.dispatcher.settled(this.#ofBlock(request));
    const held = this.#ofBlock(request);
    // What a deleted block left on the port goes with the tunnel that took its place.
    const leftOver = (keepsLogin ? [] : held)
      .flatMap(({ listenAddress }) => this.#host.store.at(listenAddress))
      .filter(({ lease }) => isSameOwner(lease.owner, owner) && isLeaving(lease.state));
    await this.#host.sharing.release([...new Set([...held, ...leftOver])]);
    this.#dismissIfDone(owner);
  }

  idle(block: BlockOfRun): void {
    for (const held of this.#ofBlock(block)) this.#host.tunnels.find(held)?.idle.add(held.id);
    this.#host.idleWatch.check();
  }

  mark(request: RequestOf<'mark'>): void {
    this.#host.store.mark(this.#ofBlock(request), request.event);
    if (request.event === 'deleted') this.idle(request);
  }

  async endRun(owner: Owner): Promise<void> {
    this.#host.log(`The run with PID ${owner.pid} has ended`);
    await this.#host.sharing.release(this.#ofRun(owner));
    this.#host.reporter.outputs.close([owner.pid]);
  }

  #ofRun(owner: Owner): Table {
    return this.#host.store.all.filter(({ lease }) => isSameOwner(lease.owner, owner));
  }

  #ofBlock({ owner, blockId }: BlockOfRun): Table {
    return this.#ofRun(owner).filter(({ lease }) => lease.blockId === blockId);
  }

  async #awaitReadiness(
    { port, missed, tunnel, newLease, rival }: Grant,
    { lease, readiness }: OpenRequest,
    signal: AbortSignal,
  ): Promise<OpenResult> {
    try {
      if (!readiness || !tunnel) return { port, missed };
      this.#checkHostKeys(lease);
      await tunnel.behaviour.ready({ timeoutMs: readiness.timeoutMs, signal }, readiness.checkTarget);
      this.#checkHostKeys(lease);
      return { port, missed, hostKeys: this.#learnHostKeys(lease) };
    } catch (error) {
      const problem = problemOf(error);
      const isRefused = problem.code === 'remote-listen-refused';
      // Whoever holds the port would get the dependents' connections. A state's tunnel may yet be moved.
      const cannotListen = (isRefused || problem.code === 'exposed-port') && !isUnsettled(lease.state);
      if (!tunnel || readiness?.required || cannotListen || signal.aborted) {
        await this.#host.sharing.release(this.#ofRun(lease.owner).filter(({ id }) => id === newLease?.id));
        if (isRefused && rival) return rival;
        throw error;
      }
      this.#host.reporter.record(problem);
      return { port, missed, unready: withConsequences(problem, tunnel.listenAddress, tunnel.spec) };
    }
  }

  #checkHostKeys(lease: Lease): void {
    if (!lease.keyMemory?.keepsNewKeys) this.#host.keyWitness.checkAlone(lease.keyMemory);
    this.#host.keyWitness.checkRuns(() => [lease]);
  }

  /** A renewed hop may be a new machine once, and not at each redial. */
  #learnHostKeys({ owner, blockId, keyMemory }: Lease): HostKeys {
    const { keys } = this.#host.keyWitness;
    if (keyMemory?.renewed) {
      const learned = { ...keyMemory, keys: { ...keyMemory.keys, ...keys } };
      const held = this.#ofBlock({ owner, blockId }).filter(({ lease }) => lease.keyMemory?.renewed);
      this.#host.store.amend(held, (lease) => ({ ...lease, keyMemory: learned }));
    }
    return keys;
  }

  #dismissIfDone(owner: Owner): void {
    const { runs, store, idleWatch } = this.#host;
    const run = runs.find(owner);
    if (run && !run.keepsLogin && run.opening === 0 && this.#ofRun(owner).length === 0) {
      runs.dismiss(run);
      store.publish();
    }
    idleWatch.check();
  }
}
