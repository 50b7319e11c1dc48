import type { Ledger } from '../control/ledger.ts';
import type {
  LedgerEntry,
  OpenRequest,
  OpenResult,
  RequestOf,
  ResultOf,
  SidecarStatus,
} from '../control/messages.ts';
import type { ProcessIdentity } from '../control/processes/processes.ts';
import type { SidecarFiles } from '../control/sidecar-files.ts';
import { ask } from '../control/sidecars.ts';
import { withConsequences } from '../model/consequences.ts';
import { isSameOwner, type Owner } from '../model/lease.ts';
import { JumphostError, type Problem, problemOf } from '../model/problem.ts';
import { describeRoute, type Route } from '../model/route.ts';
import { formatListenAddress, formatSpec } from '../model/tunnel.ts';
import { VERSION } from '../model/version.ts';
import { Capacity } from './capacity.ts';
import type { Log } from './log.ts';
import { Login } from './login.ts';
import { Claimant, type Grant } from './ports/claim.ts';
import { Ports } from './ports/ports.ts';
import { Reporter } from './reporter.ts';
import { type Run, Runs } from './runs.ts';
import { runTrial } from './trial.ts';

export interface Surroundings {
  readonly files: SidecarFiles;
  readonly process: ProcessIdentity;
  readonly log: Log;
}

/** The tunnels of one route, and the login that they share. */
export class Sidecar {
  readonly runs = new Runs((owner) => void this.#endRun(owner));
  readonly route: Route | null;
  readonly ports: Ports;
  readonly reporter: Reporter;
  readonly #log: Log;
  readonly #onUnused: () => void;
  readonly #login: Login | undefined;
  #linger: NodeJS.Timeout | undefined;

  constructor(route: Route | null, { files, process, log }: Surroundings, onUnused: () => void) {
    this.route = route;
    this.#log = log;
    this.#onUnused = onUnused;
    const observer = { log, warn: (problem: Problem): void => this.reporter.warn(problem) };
    this.#login = route ? new Login(route, observer, () => this.ports.holdings.publish()) : undefined;
    const self = {
      files,
      process,
      route: route && describeRoute(route),
      destination: () => this.#login?.destination ?? null,
      runs: () => this.runs.all.map(({ owner, warnings }) => ({ owner, hasWarnings: !warnings.isEmpty })),
    };
    this.ports = new Ports(self, {
      log,
      bastion: this.#login,
      capacity: new Capacity(),
      connectionEnded: () => this.#dropWhatIsUnused(),
      shrank: () => this.#dropWhatIsUnused(),
      failed: (place, problem) => this.reporter.connectionFailed(place, problem),
      cutOff: (entries, problem) => this.reporter.cutOff(entries, problem),
    });
    this.reporter = new Reporter(this.runs, this.ports.holdings, log);
  }

  /** Whether it takes the run. A login ends with its last run, also if that has only just ended, unseen. */
  async welcome(owner: Owner): Promise<boolean> {
    if (!this.runs.find(owner)) await this.runs.reap();
    if (this.runs.all.length === 0 && !this.route?.lingerMs) return false;
    this.admit(owner);
    return true;
  }

  admit(owner: Owner): Run {
    const isNew = !this.runs.find(owner);
    const run = this.runs.admit(owner);
    clearTimeout(this.#linger);
    this.#linger = undefined;
    if (isNew) {
      this.#log(`Serving the run with PID ${owner.pid}`);
      this.ports.holdings.publish();
    }
    return run;
  }

  async open(request: OpenRequest, signal: AbortSignal): Promise<OpenResult> {
    const { lease, spec } = request;
    const run = this.admit(lease.owner);
    // A new plugin is a new phase, and the apply may have mended what the plan could not log in with.
    if (!run.plugins.has(lease.pluginPid)) this.#login?.session.forgetFailure();
    run.plugins.add(lease.pluginPid);
    run.opening++;
    try {
      // This run may need the ports of one that has only just ended.
      await this.runs.reap();
      const prove = (sidecars: readonly string[], peers: readonly Ledger[]): Promise<void> =>
        this.#gatherProofs(sidecars, peers, signal);
      const claimant = new Claimant(this.ports, request);
      const grant = await claimant.claim(prove, signal);
      if ('rule' in grant) {
        // With a login it might have shared the port, so that is the fault to name.
        const failure = claimant.hasTriedLogin && request.readiness ? this.#login?.failure : undefined;
        if (failure && !this.#login?.destination.loggedIn) throw new JumphostError(failure);
        return grant;
      }
      if (grant.tunnel?.entries.length === 1 && grant.newLease)
        this.#log(`Opened ${formatListenAddress(grant.tunnel.place)} for ${formatSpec(spec)}`);
      const unready = await this.#awaitReadiness(grant, request, signal);
      return { port: grant.port, missed: grant.missed, unready };
    } finally {
      run.opening--;
      // The run may have ended while its port was being bound.
      if (this.runs.find(run.owner) !== run) await this.#endRun(run.owner);
    }
  }

  async share({ place, ends }: RequestOf<'share'>): Promise<boolean> {
    await this.runs.reap();
    const losers = this.ports.holdings.entries.filter(({ id }) => ends.includes(id));
    const listens = await this.ports.share(place, ends);
    for (const { lease } of losers) this.#dismissIfDone(lease.owner);
    return listens;
  }

  async prove(signal: AbortSignal): Promise<void> {
    await this.#login?.prove(signal);
  }

  async trial({ owner, targets }: RequestOf<'trial'>, signal: AbortSignal): Promise<ResultOf<'trial'>> {
    const run = this.admit(owner);
    if (!this.#login) return null;
    if (run.plugins.size === 0) this.#login.session.forgetFailure();
    run.opening++;
    return runTrial(this.#login, targets, signal).finally(() => run.opening--);
  }

  async release({ owner, blockId, mode }: RequestOf<'release'>): Promise<boolean> {
    const { holdings } = this.ports;
    const run = this.runs.find(owner);
    const isOfRun = ({ lease }: LedgerEntry): boolean => isSameOwner(lease.owner, owner);
    const held = holdings.entries.filter((entry) => isOfRun(entry) && entry.lease.blockId === blockId);
    if (!run || held.length === 0) return false;

    if (mode === 'replaced') holdings.amend(held, () => ({ origin: 'replaced' }));
    else if (mode === 'to-be-replaced')
      holdings.amend(held, () => ({ origin: 'leaving', awaitsSuccessor: true }));
    // A data source was read while planning, and is not read again for what the run has yet to do.
    else if (mode === 'idle' || mode === 'deleted' || held[0]?.lease.form === 'data') {
      for (const { tunnel, id } of held) holdings.tunnel(tunnel)?.idle.add(id);
      if (mode === 'deleted') {
        holdings.amend(held, ({ origin, awaitsSuccessor }) => ({
          origin: origin === 'replaced' || awaitsSuccessor ? 'replaced' : 'leaving',
        }));
      }
    } else {
      run.keepsLogin ||= mode === 'phase-end';
      // What a deleted block left on the port goes with the tunnel that took its place.
      const isLeftOver = ({ lease, place }: LedgerEntry): boolean =>
        mode === 'close' &&
        (lease.origin === 'leaving' || lease.origin === 'replaced') &&
        held.some((entry) => entry.place.port === place.port);
      await this.ports.release((entry) => held.includes(entry) || (isOfRun(entry) && isLeftOver(entry)));
      this.#dismissIfDone(owner);
    }
    this.#dropWhatIsUnused();
    return true;
  }

  status(): Omit<SidecarStatus, 'logFile'> {
    const tunnels = [...this.ports.holdings.tunnels].map((tunnel) => tunnel.status());
    const total = (way: 'sent' | 'received'): number =>
      tunnels.reduce((sum, tunnel) => sum + tunnel[way], this.ports.pastTraffic[way]);
    const session = this.#login?.session;
    return {
      pid: process.pid,
      version: VERSION,
      route: this.route && describeRoute(this.route),
      inUse: session?.link?.name ?? null,
      waitingFor: session?.waitingFor,
      state: session?.state ?? 'reserving',
      owners: this.runs.all.map(({ owner }) => owner),
      tunnels,
      sent: total('sent'),
      received: total('received'),
      lastError: this.reporter.lastError,
    };
  }

  /** Frees the local ports before it returns; the promise is for the rest. */
  async close(): Promise<void> {
    await this.ports.close();
    await this.#login?.session.disconnect();
  }

  async #gatherProofs(
    sidecars: readonly string[],
    peers: readonly Ledger[],
    signal: AbortSignal,
  ): Promise<void> {
    const workMs = this.route?.connectTimeoutMs;
    await Promise.allSettled(
      sidecars.map((name) => {
        const peer = peers.find(({ files }) => files.name === name);
        return peer ? ask(peer.files, 'prove', {}, { signal, workMs }) : this.prove(signal);
      }),
    );
  }

  /** Returns why the tunnel is not usable, unless that is an error. */
  async #awaitReadiness(
    { tunnel, newLease }: Grant,
    { lease, readiness }: OpenRequest,
    signal: AbortSignal,
  ): Promise<Problem | undefined> {
    if (!readiness || !tunnel) return undefined;
    try {
      await tunnel.behaviour.ready({ timeoutMs: readiness.timeoutMs, signal }, readiness.checkTarget);
      return undefined;
    } catch (error) {
      const problem = problemOf(error);
      // Whoever holds the port would get the dependents' connections. A state's tunnel may yet be moved.
      const cannotListen = problem.code === 'remote-listen-refused' && lease.origin !== 'state';
      if (readiness.required || cannotListen || signal.aborted) {
        await this.ports.release((entry) => entry === newLease);
        throw error;
      }
      this.reporter.record(problem);
      return withConsequences(problem, tunnel.place, tunnel.spec);
    }
  }

  async #endRun(owner: Owner): Promise<void> {
    this.#log(`The run with PID ${owner.pid} has ended`);
    await this.ports.release(({ lease }) => isSameOwner(lease.owner, owner));
  }

  #dismissIfDone(owner: Owner): void {
    const run = this.runs.find(owner);
    if (!run || run.keepsLogin || run.opening > 0) return;
    if (this.ports.holdings.entries.some(({ lease }) => isSameOwner(lease.owner, owner))) return;
    this.runs.dismiss(run);
    this.ports.holdings.publish();
    this.#dropWhatIsUnused();
  }

  #dropWhatIsUnused(): void {
    if (this.runs.all.length > 0 || this.ports.isBusy) {
      this.#dropUnneededSession();
      return;
    }
    const lingerMs = this.#login?.session.state === 'connected' ? (this.route?.lingerMs ?? 0) : 0;
    if (lingerMs > 0) this.#linger ??= setTimeout(this.#onUnused, lingerMs);
    else this.#onUnused();
  }

  /** Only a close ends the login early: a run that merely has no tunnel yet is about to open one. */
  #dropUnneededSession(): void {
    const session = this.#login?.session;
    const { tunnels } = this.ports.holdings;
    if (!session || session.state === 'idle' || this.route?.lingerMs) return;
    if (tunnels.size === 0 && this.runs.all.length > 0) return;
    for (const tunnel of tunnels) if (tunnel.needsSession) return;
    if (this.ports.isClosingTunnels || this.runs.all.some((run) => run.keepsLogin || run.opening > 0)) return;
    this.#log('No tunnel needs the login any more');
    void session.disconnect();
  }
}
