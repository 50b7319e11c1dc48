import { formatDuration } from '../model/duration.ts';
import { type Problem, problemOf } from '../model/problem.ts';
import { describeFirstHop, describeRoute, type Route, type RouteObserver } from '../model/route.ts';
import { Backoff } from '../net/backoff.ts';
import type { Cancellation } from '../net/cancellation.ts';
import { abortable, waitClock, withDeadline } from '../net/deadline.ts';
import { CachedFailure, FIRST_CACHE_MS } from './cached-failure.ts';
import type { Dialer } from './leg.ts';
import type { PathLink } from './link.ts';
import { describeRetry, describeWait } from './waiting.ts';

/** A series of attempts, shared by all who wait for a link. */
interface DialLoop {
  readonly outcome: Promise<PathLink>;
  readonly cancel: AbortController;
}

type LinkState =
  | { readonly name: 'idle' | 'failed' }
  | { readonly name: 'dialling' | 'retrying'; readonly loop: DialLoop }
  | { readonly name: 'connected'; readonly link: PathLink };

export type SessionState = LinkState['name'];

/** An unbroken time of wanting a link and having none. */
interface Outage {
  readonly since: number;
  lastTried: number;
  problem?: Problem;
}

const TIMER_SLACK_MS = 50;

/** Ends a dial that the machine slept through. Its connection may have died without a word. */
const SUSPENDED = new DOMException('This machine was suspended.', 'AbortError');

/** Holds at most one link to the bastion, and dials it when it is asked for. */
export class LinkKeeper {
  readonly #route: Route;
  readonly #observer: RouteObserver;
  readonly #dialer: Dialer;
  readonly #linkWatchers = new Set<(link: PathLink) => void>();
  #state: LinkState = { name: 'idle' };
  #waiters = 0;
  #hasLostLink = false;
  #dialling: Promise<PathLink> | undefined;
  #outage: Outage | undefined;
  readonly #cachedFailure = new CachedFailure<{ readonly error: unknown }>();

  constructor(route: Route, dialer: Dialer, observer: RouteObserver) {
    this.#route = route;
    this.#dialer = dialer;
    this.#observer = observer;
  }

  get state(): SessionState {
    return this.#state.name;
  }

  get currentLink(): PathLink | undefined {
    return this.#state.name === 'connected' ? this.#state.link : undefined;
  }

  /** A sentence for someone who watches a dial. Undefined while there is none. */
  get waitingFor(): string | undefined {
    if (!('loop' in this.#state)) return undefined;
    const [failure, { stuck }] = [this.#outage?.problem, this.#dialer];
    return failure ? describeRetry(failure) : stuck && describeWait(stuck);
  }

  /** If so, the bastion may still hold what the lost link held. */
  get hasLostLink(): boolean {
    return this.#hasLostLink;
  }

  /** How long it has been trying in vain. A failure that nobody has retried for long says nothing of now. */
  get outageMs(): number {
    const now = waitClock();
    const stale = this.#state.name === 'failed' && now - (this.#outage?.lastTried ?? 0) > FIRST_CACHE_MS;
    return this.#outage && !stale ? now - this.#outage.since : 0;
  }

  /** Rejects with a problem that cannot improve, or with the signal's reason. */
  async link(signal: Cancellation): Promise<PathLink> {
    const state = this.#state;
    if (state.name === 'connected') return state.link;
    const cached = this.#cachedFailure.current;
    if (cached) throw cached.error;
    this.#waiters++;
    try {
      return await abortable(('loop' in state ? state.loop : this.#startLoop()).outcome, signal);
    } finally {
      this.#waiters--;
    }
  }

  /** Waits for a link that someone else asks for. */
  async nextLink(signal: AbortSignal): Promise<PathLink> {
    if (this.#state.name === 'connected') return this.#state.link;
    let watcher: (link: PathLink) => void = () => undefined;
    const next = new Promise<PathLink>((resolve) => this.#linkWatchers.add((watcher = resolve)));
    return abortable(next, signal).finally(() => this.#linkWatchers.delete(watcher));
  }

  /** Why there is no link yet. */
  async lastProblem(waitedMs: number): Promise<Problem> {
    // A first attempt whose own time is up is about to say exactly where it was stuck.
    if (!this.#outage?.problem && this.outageMs > this.#route.connectTimeoutMs - TIMER_SLACK_MS) {
      const problem = await this.#dialling?.then(() => undefined, problemOf);
      if (problem) return problem;
    }
    const totalMs = Math.max(waitedMs, this.outageMs);
    const { stuck } = this.#dialer;
    // An earlier attempt's failure says more than a retry that has only just begun, unless that waits for a person.
    if (stuck && (!this.#outage?.problem || !stuck.transient)) return this.#heldUpBy(stuck, totalMs);
    return this.#outage?.problem ?? this.#stillDialling(totalMs);
  }

  forgetFailure(): void {
    this.#cachedFailure.expire();
    this.#dialer.forgetFailures();
  }

  async disconnect(): Promise<void> {
    const state = this.#state;
    this.#state = { name: 'idle' };
    this.#outage = undefined;
    if (state.name === 'connected')
      await state.link.close().catch((error: unknown) => this.#observer.warn(problemOf(error)));
    if ('loop' in state) {
      state.loop.cancel.abort();
      await state.loop.outcome.catch(() => undefined);
    }
  }

  #startLoop(): DialLoop {
    const now = waitClock();
    if (this.outageMs === 0) this.#outage = { since: now, lastTried: now };
    const cancel = new AbortController();
    const loop: DialLoop = { cancel, outcome: Promise.resolve().then(() => this.#keepDialling(loop)) };
    this.#state = { name: 'dialling', loop };
    return loop;
  }

  async #keepDialling(loop: DialLoop): Promise<PathLink> {
    const { signal } = loop.cancel;
    const giveUpAt = waitClock() + this.#route.connectTimeoutMs;
    const networkBackoff = new Backoff();
    // Servers ban addresses that fail to log in too often.
    const loginBackoff = new Backoff(1000, 8000);
    for (;;) {
      try {
        return await this.#attempt(signal);
      } catch (error) {
        signal.throwIfAborted();
        if (error === SUSPENDED && this.#waiters > 0) {
          this.#observer.log('This machine was suspended. Dialling again.');
          this.#outage = { since: waitClock(), lastTried: waitClock() };
          continue;
        }
        if (error === SUSPENDED) {
          [this.#state, this.#outage] = [{ name: 'idle' }, undefined];
          throw error;
        }
        const problem = problemOf(error);
        const refused = problem.code === 'login-refused';
        this.#noteFailure(problem);
        if (!problem.transient && !(refused && this.#route.retryLogin)) {
          this.#cacheFailure(error);
          throw error;
        }
        this.#state = { name: 'retrying', loop };
        await (refused ? loginBackoff : networkBackoff).pause(signal);
        if (this.#waiters === 0 && waitClock() >= giveUpAt) {
          this.#state = { name: 'failed' };
          throw error;
        }
      }
    }
  }

  async #attempt(cancelled: AbortSignal): Promise<PathLink> {
    const wait = { timeoutMs: this.#route.connectTimeoutMs, signal: cancelled, ifSuspended: SUSPENDED };
    this.#dialling = withDeadline(wait, ({ signal }) => this.#dialer.dial(signal));
    const link = await this.#dialling;
    if (cancelled.aborted) {
      await link.close();
      cancelled.throwIfAborted();
    }
    this.#enterConnected(link);
    return link;
  }

  #enterConnected(link: PathLink): void {
    this.#state = { name: 'connected', link };
    this.#outage = undefined;
    this.#cachedFailure.clear();
    this.#observer.log(`Connected to ${link.name}.`);
    for (const watcher of this.#linkWatchers) watcher(link);
    void link.lost.then(async (problem) => {
      if (this.#state.name !== 'connected' || this.#state.link !== link) return;
      this.#state = { name: 'idle' };
      this.#hasLostLink = true;
      this.#observer.warn(problem);
      await link.close().catch(() => undefined);
    });
  }

  #noteFailure(problem: Problem): void {
    const outage = this.#outage;
    if (outage?.problem?.cause !== problem.cause) this.#observer.log(`Could not connect: ${problem.cause}`);
    if (outage) Object.assign(outage, { problem, lastTried: waitClock() });
  }

  #cacheFailure(error: unknown): void {
    this.#cachedFailure.remember({ error });
    this.#state = { name: 'failed' };
    this.#outage = undefined;
  }

  /** The step's own words assume that all of `connect_timeout` has passed. */
  #heldUpBy(stuck: Problem, waitedMs: number): Problem {
    if (stuck.code === 'unreachable' || stuck.code === 'handshake') return this.#stillDialling(waitedMs);
    const waited = formatDuration(waitedMs);
    const step = stuck.cause.replace(formatDuration(this.#route.connectTimeoutMs), waited);
    const cause = `No login to ${describeRoute(this.#route)} after ${waited}. ${step}`;
    return { ...stuck, cause, transient: true };
  }

  #stillDialling(waitedMs: number): Problem {
    const { progress } = this.#dialer;
    const passed = progress ? ` The last stage it passed was "${progress.stage}" at ${progress.hop}.` : '';
    return {
      code: 'unreachable',
      cause: `No login to ${describeRoute(this.#route)} after ${formatDuration(waitedMs)}.${passed}`,
      remedy:
        'Check that the bastion is running, and that its firewall or security group admits this machine.',
      hop: progress?.hop ?? describeFirstHop(this.#route),
      stage: progress?.stage === 'host key' ? 'login' : 'connect',
      transient: true,
    };
  }
}
