import type { Attempt } from '../../dial/attempt.ts';
import { CachedFailure } from '../../dial/cached-failure.ts';
import type { LegContext } from '../../dial/leg.ts';
import type { FarEnd, Link, Stream } from '../../dial/link.ts';
import { SharedWork } from '../../dial/shared-work.ts';
import { type Address, formatAddress, formatTarget, type Target } from '../../model/address.ts';
import { JumphostError, type Problem, problemOf } from '../../model/problem.ts';
import { Backoff } from '../../net/backoff.ts';
import type { Account } from '../aws/account.ts';
import { startSession } from './calls.ts';
import type { SessionConnections } from './connections.ts';
import type { SessionProblems } from './problems.ts';
import { SsmSession } from './session.ts';
import type { SsmSpec } from './spec.ts';

/** How long closing waits for a StartSession that is on its way, whose session would otherwise stay open. */
const LATE_START_MS = 1500;

interface Vacancy {
  readonly connections: SessionConnections;
  readonly problems: SessionProblems;
}

/** The sessions to one target: the newest takes new connections, and the others keep those that they have. */
interface Pool {
  readonly sessions: Set<SsmSession>;
  readonly starting: SharedWork<Vacancy>;
  readonly refusal: CachedFailure<JumphostError>;
  /** Set while the last try failed for a reason that may pass. */
  setback?: { readonly problem: Problem; readonly backoff: Backoff };
}

function vacancyIn(sessions: readonly SsmSession[]): Vacancy | undefined {
  for (const { vacancy, problems } of sessions) if (vacancy) return { connections: vacancy, problems };
  return undefined;
}

/** Starts a session for each target when it is first needed, and again after it has ended. */
export class SsmLink implements Link {
  readonly name: string;
  readonly farEnd: FarEnd;
  readonly #spec: SsmSpec;
  readonly #context: LegContext;
  readonly #account: Account;
  readonly #pools = new Map<string, Pool>();
  readonly #calls = new Set<Promise<unknown>>();
  readonly #closing = new AbortController();
  readonly #lateStart = new AbortController();
  /** Undefined once it has failed, so that tags are looked up again. */
  #instanceId: string | undefined;

  constructor(spec: SsmSpec, context: LegContext, account: Account, instanceId: string) {
    this.name = context.hop;
    this.farEnd = account.farEnd(instanceId);
    this.#spec = spec;
    this.#context = context;
    this.#account = account;
    this.#instanceId = instanceId;
  }

  async prepare(target: Target, attempt: Attempt): Promise<void> {
    await this.#vacancy(target, attempt);
  }

  async check(target: Target, attempt: Attempt): Promise<void> {
    const { connections, problems } = await this.#vacancy(target, attempt);
    attempt.waitFor(() => problems.silentTarget());
    const problem = await attempt.until(connections.probe());
    if (problem) throw new JumphostError(problem);
  }

  async connect(target: Target, attempt: Attempt): Promise<Stream> {
    return (await this.#vacancy(target, attempt)).connections.open();
  }

  forgetFailures(): void {
    for (const { refusal } of this.#pools.values()) refusal.expire();
  }

  async close(): Promise<void> {
    this.#closing.abort();
    const timer = setTimeout(() => this.#lateStart.abort(), LATE_START_MS);
    const sessions = (): SsmSession[] => [...this.#pools.values()].flatMap((pool) => [...pool.sessions]);
    for (const session of sessions()) session.end();
    await Promise.allSettled(this.#calls);
    clearTimeout(timer);
    await Promise.all(sessions().map(({ terminated }) => terminated));
  }

  async #vacancy(target: Target, attempt: Attempt): Promise<Vacancy> {
    const pool = this.#poolFor(target);
    for (;;) {
      this.#closing.signal.throwIfAborted();
      const fresh = vacancyIn([...pool.sessions].filter(({ isStale }) => !isStale));
      if (fresh) return fresh;
      try {
        if (pool.refusal.current) throw pool.refusal.current;
        const started = pool.starting.join(attempt);
        const { setback } = pool;
        if (setback) attempt.waitFor(() => setback.problem);
        return await started;
      } catch (error) {
        const { code, transient } = problemOf(error);
        // Beneath SSH the whole dial is repeated, since another instance would have another name and no key.
        if (attempt.signal.aborted || this.#spec.isCarrier || code === 'target-unreachable') throw error;
        // A stale session is better than none, as after the credentials have expired.
        const stale = vacancyIn([...pool.sessions]);
        if (stale) return stale;
        if (!transient) throw error;
      }
    }
  }

  #poolFor(asked: Target): Pool {
    if (!('host' in asked)) throw new Error(`SSM cannot connect to ${formatTarget(asked)}.`);
    const target = this.#spec.isCarrier ? { host: 'localhost', port: asked.port } : asked;
    const pool: Pool = this.#pools.get(formatAddress(target)) ?? {
      sessions: new Set(),
      starting: new SharedWork(this.#context.route.connectTimeoutMs, (attempt) =>
        this.#start(pool, target, attempt),
      ),
      refusal: new CachedFailure(),
    };
    this.#pools.set(formatAddress(target), pool);
    return pool;
  }

  async #start(pool: Pool, target: Address, attempt: Attempt): Promise<Vacancy> {
    try {
      await pool.setback?.backoff.pause(this.#closing.signal);
      this.#closing.signal.throwIfAborted();
      const call = this.#newSession(pool, target, attempt);
      this.#calls.add(call);
      const session = await call.finally(() => this.#calls.delete(call));
      this.#closing.signal.throwIfAborted();
      const connections = await session.open(attempt);
      pool.refusal.clear();
      pool.setback = undefined;
      if (!this.#spec.isCarrier) for (const other of pool.sessions) if (other !== session) other.retire();
      return { connections, problems: session.problems };
    } catch (thrown) {
      const problem = {
        hop: this.name,
        ...problemOf(attempt.signal.aborted ? attempt.signal.reason : thrown),
      };
      const error = new JumphostError(problem);
      if (problem.transient) this.#noteSetback(pool, problem);
      else pool.refusal.remember(error);
      throw error;
    }
  }

  #noteSetback(pool: Pool, problem: Problem): void {
    if (pool.setback?.problem.cause !== problem.cause)
      this.#context.log(`Could not start a session: ${problem.cause}`);
    pool.setback = { problem, backoff: pool.setback?.backoff ?? new Backoff(250, 3000) };
    if (problem.code !== 'aws-instance' && problem.code !== 'ssm-session') return;
    if (this.#instanceId) this.#account.instances.noteFailure(this.#instanceId);
    this.#instanceId = undefined;
  }

  async #newSession(pool: Pool, target: Address, attempt: Attempt): Promise<SsmSession> {
    const [spec, context, { client, instances }] = [this.#spec, this.#context, this.#account];
    const giveUp = (): void => attempt.cancel();
    this.#lateStart.signal.addEventListener('abort', giveUp);
    try {
      const instanceId = (this.#instanceId ??= await instances.findId(attempt));
      const ticket = await startSession(client, spec, instanceId, target, attempt);
      const onUnknownName = (problem: Problem): void => pool.refusal.remember(new JumphostError(problem));
      const session = new SsmSession({ client, spec, context, instanceId, target, onUnknownName }, ticket);
      pool.sessions.add(session);
      void session.terminated.then(() => pool.sessions.delete(session));
      if (this.#closing.signal.aborted) session.end();
      return session;
    } finally {
      this.#lateStart.signal.removeEventListener('abort', giveUp);
    }
  }
}
