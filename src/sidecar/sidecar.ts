import type { Server, Socket } from 'node:net';
import { ownScope } from '../control/health.ts';
import { type LedgerHead, routeMarkOf } from '../control/ledger-format.ts';
import type { RequestOf, ResultOf, SidecarStatus } from '../control/messages.ts';
import type { SidecarFiles } from '../control/sidecar-files.ts';
import { type LegFactory, RouteDialer } from '../dial/dialer.ts';
import { Person } from '../dial/person.ts';
import { Session } from '../dial/session.ts';
import type { Owner } from '../model/lease.ts';
import type { Table } from '../model/ports/table.ts';
import type { Problem } from '../model/problem.ts';
import { describeRoute, type Route } from '../model/route.ts';
import { loginPartOf } from '../model/route-sharing.ts';
import { VERSION } from '../model/version.ts';
import type { CallerFinder } from '../system/callers/finder.ts';
import type { ProcessIdentity } from '../system/processes/processes.ts';
import { Capacity } from './capacity.ts';
import { HostKeyWitness } from './host-keys.ts';
import { IdleWatch } from './idle.ts';
import { Keeper, type KeptState } from './keeper.ts';
import { KeptLogin } from './kept-login.ts';
import { Leases } from './leases.ts';
import type { Log } from './log.ts';
import { Dispatcher } from './ports/dispatch.ts';
import { LeaseStore } from './ports/lease-store.ts';
import { Listeners } from './ports/listeners.ts';
import { Sharing } from './ports/sharing.ts';
import { Tunnels } from './ports/tunnels.ts';
import { Reporter } from './reporter.ts';
import { type Run, Runs } from './runs.ts';
import { runTrial } from './trial.ts';
import { WaitingClients } from './waiting-clients.ts';

/** In place of `connect_timeout`, in the sidecar that has no route. */
const ROUTE_WAIT_MS = 15_000;

export interface SidecarContext {
  readonly files: SidecarFiles;
  readonly process: ProcessIdentity;
  readonly log: Log;
  readonly legs: LegFactory;
  readonly callers: CallerFinder;
  /** How many sidecars of this name were killed before. Undefined if this one is to have no keeper. */
  readonly revivals: number | undefined;
}

/** The tunnels of one route, and the login that they share. This class only puts the parts together. */
export class Sidecar {
  readonly route: Route | null;
  readonly runs: Runs;
  readonly store: LeaseStore;
  readonly reporter: Reporter;
  readonly keeper: Keeper;
  readonly tunnels: Tunnels;
  readonly dispatcher: Dispatcher;
  readonly listeners: Listeners;
  readonly sharing: Sharing;
  readonly leases: Leases;
  readonly idleWatch: IdleWatch;
  readonly keptLogin: KeptLogin;
  readonly clients: WaitingClients;
  readonly #person: Person;
  readonly #context: SidecarContext;
  readonly #session: Session | undefined;
  readonly #keyWitness: HostKeyWitness;
  readonly #lastingHead: Pick<LedgerHead, 'scope' | 'process' | 'route' | 'routeMark'>;
  #hasEnded = false;

  constructor(route: Route | null, context: SidecarContext, onUnused: () => void) {
    const { files, process, log, legs, callers } = context;
    this.route = route;
    this.#context = context;
    const routeMark = route ? routeMarkOf(loginPartOf(route), files.name) : undefined;
    this.#lastingHead = { scope: ownScope(), process, route: route && describeRoute(route), routeMark };

    const head = (): LedgerHead => this.#head();
    const publish = (): void => store.publish();
    const checkIdle = (): void => {
      if (!dispatcher.isBusy && !tunnels.haveConnections) reporter.outputs.closeWhenIdle();
      idleWatch.check();
    };
    const failed = (leases: Table, problem: Problem): void => reporter.failed(leases, problem);
    const keyWitness = new HostKeyWitness(() => store.all.map(({ lease }) => lease));
    this.keptLogin = new KeptLogin(route);
    this.clients = new WaitingClients({
      owners: () => runs.all.map(({ owner }) => owner),
      terminalCame: () => session?.forgetFailure(),
    });
    const person = (this.#person = new Person(route?.askpass, this.clients));
    const observer = { log, keyWitness, person, warn: (problem: Problem): void => reporter.queue(problem) };
    const session = route ? new Session(route, new RouteDialer(route, legs, observer), observer) : undefined;
    const waitMs = route?.connectTimeoutMs ?? ROUTE_WAIT_MS;
    const capacity = new Capacity();

    const runs: Runs = new Runs((owner) => void this.leases.endRun(owner));
    const keeper: Keeper = new Keeper({
      files,
      log,
      keptState: () => this.#keptState(),
      keeperChanged: publish,
    });
    const store: LeaseStore = new LeaseStore({ files, head, needsKeeper: () => keeper.renewSoon() });
    const reporter: Reporter = new Reporter({ ...files, runs, log, warningsChanged: publish });
    const login = session && { session, timeoutMs: waitMs };
    const tunnels: Tunnels = new Tunnels({
      store,
      outputs: reporter.outputs,
      login,
      keyWitness,
      capacity,
      log,
      failed,
      connectionEnded: checkIdle,
    });
    const dispatcher: Dispatcher = new Dispatcher({
      store,
      tunnels,
      callers,
      capacity,
      keeper,
      reporter,
      waitMs,
      head,
      connectionEnded: checkIdle,
    });
    const listeners = new Listeners({ store, capacity, keeper, accept: dispatcher.accept.bind(dispatcher) });
    const sharing = new Sharing({ store, tunnels, listeners, log, failed, onReleased: checkIdle });
    const idleWatch: IdleWatch = new IdleWatch({
      session,
      keptLogin: this.keptLogin,
      runs,
      tunnels,
      log,
      onUnused,
      isNeeded: () => this.isNeeded,
    });
    const parts = { runs, store, reporter, tunnels, dispatcher, sharing, idleWatch };
    this.leases = new Leases({
      ...parts,
      name: files.name,
      session,
      keyWitness,
      callers,
      log,
      head,
      admit: this.admit.bind(this),
    });

    this.#session = session;
    this.#keyWitness = keyWitness;
    this.runs = runs;
    this.keeper = keeper;
    this.store = store;
    this.reporter = reporter;
    this.tunnels = tunnels;
    this.dispatcher = dispatcher;
    this.listeners = listeners;
    this.sharing = sharing;
    this.idleWatch = idleWatch;
  }

  /** It has runs, or still works for those of other sidecars. */
  get isNeeded(): boolean {
    const { runs, dispatcher, tunnels, listeners } = this;
    return (
      runs.all.length > 0 ||
      dispatcher.isBusy ||
      tunnels.isClosing ||
      tunnels.count > 0 ||
      listeners.all.length > 0
    );
  }

  /** Whether it takes the run. A login ends with its last run, also if that has only just ended, unseen. */
  async welcome(owner: Owner, route: Route | null): Promise<boolean> {
    const { runs, keptLogin } = this;
    const isMember = runs.find(owner) !== undefined;
    if (!isMember) await runs.reap();
    const isConnected = this.#session?.state === 'connected';
    const { hasAskpassAnswered } = this.#person;
    if (!keptLogin.serves(route, { isMember, isConnected, hasAskpassAnswered })) return false;
    if (runs.all.length === 0 && !keptLogin.isKept) return false;
    keptLogin.lingerAtLeast(route?.lingerMs ?? 0);
    this.admit(owner);
    return true;
  }

  admit(owner: Owner): Run {
    const isNew = !this.runs.find(owner);
    const run = this.runs.admit(owner);
    this.idleWatch.stopLingering();
    if (isNew) {
      this.#person.askedInVain.clear();
      this.#context.log(`Serving the run with PID ${owner.pid}`);
      this.store.publish();
    }
    return run;
  }

  async trial(request: RequestOf<'trial'>, signal: AbortSignal): Promise<ResultOf<'trial'>> {
    const run = this.admit(request.owner);
    const session = this.#session;
    if (!session) return null;
    if (run.plugins.size === 0) session.forgetFailure();
    run.opening++;
    return runTrial({ session, keyWitness: this.#keyWitness }, request, signal).finally(() => run.opening--);
  }

  async logIn(
    { owner, timeoutMs, forMs, keyMemory, target }: RequestOf<'login'>,
    signal: AbortSignal,
  ): Promise<SidecarStatus> {
    const run = this.admit(owner);
    const session = this.#session;
    session?.forgetFailure();
    run.opening++;
    try {
      await this.#keyWitness.during(keyMemory, async () => {
        await session?.ready({ timeoutMs, signal });
        this.#keyWitness.checkAlone(keyMemory);
        if (target) await session?.checkTarget(target, { timeoutMs, signal });
      });
      this.keptLogin.holdFor(forMs);
      this.keeper.renewSoon();
    } finally {
      // At once, so that a `close` right after the command finds the sidecar unused.
      this.runs.dismiss(run);
      this.store.publish();
      setImmediate(() => this.idleWatch.check());
    }
    return this.status();
  }

  status(): SidecarStatus {
    const tunnels = this.tunnels.all.map((tunnel) => tunnel.status(this.tunnels.leasesOf(tunnel)));
    const total = (way: 'sent' | 'received'): number =>
      tunnels.reduce((sum, tunnel) => sum + tunnel[way], this.tunnels.pastTraffic[way]);
    const session = this.#session;
    return {
      pid: process.pid,
      version: VERSION,
      route: this.#lastingHead.route,
      inUse: session?.link?.name ?? null,
      waitingFor: session?.waitingFor,
      state: session?.state ?? 'reserving',
      loginUntil: this.keptLogin.isHeld ? new Date(this.keptLogin.terms.heldUntil ?? 0).toISOString() : null,
      owners: this.runs.all.map(({ owner }) => owner),
      tunnels,
      sent: total('sent'),
      received: total('received'),
      lastError: this.reporter.lastError,
      logFile: this.#context.files.logFile,
    };
  }

  /** Frees the local ports, unless the keeper is to take over, and then closes the rest. */
  async close({ isFollowed }: { readonly isFollowed: boolean }): Promise<void> {
    if (isFollowed) this.keeper.leaveInCharge();
    else void this.keeper.dismiss();
    this.#hasEnded = true;
    this.store.finish(isFollowed);
    this.idleWatch.stopLingering();
    await this.sharing.close();
    await this.#session?.disconnect();
  }

  #head(): LedgerHead {
    const runs = this.runs.all.map(({ owner, warnings }) => ({ owner, hasWarnings: !warnings.isEmpty }));
    return {
      ...this.#lastingHead,
      hasEnded: this.#hasEnded,
      keeperPid: this.keeper.pid,
      runs,
      handoff: this.dispatcher.handoff,
    };
  }

  #keptState(): KeptState<Server | Socket> | undefined {
    const { route, store } = this;
    const { revivals } = this.#context;
    const listeners = this.listeners.all;
    if (revivals === undefined || listeners.length + store.all.length === 0) return undefined;
    const connections = [...this.dispatcher.handedOff].filter(({ destroyed }) => !destroyed);
    return {
      route,
      keeping: this.keptLogin.terms,
      revivals,
      listeners,
      connections,
      ledger: store.isWritten ? undefined : [...store.snapshot()],
    };
  }
}
