import type { Address, Target } from '../model/address.ts';
import { JumphostError, type Problem, problemOf } from '../model/problem.ts';
import type { Route, RouteObserver } from '../model/route.ts';
import { Backoff } from '../net/backoff.ts';
import type { Canceller } from '../net/cancellation.ts';
import { isTimeout, type Wait, withDeadline } from '../net/deadline.ts';
import { Attempt } from './attempt.ts';
import { checkTarget } from './check-target.ts';
import type { Dialer } from './leg.ts';
import { LinkKeeper, type SessionState } from './link-keeper.ts';
import type { Binding, PathLink, Stream } from './link.ts';
import { RemoteListener } from './remote-listener.ts';
import { describeRetry } from './waiting.ts';

/** Something to ask of the bastion, on whichever link there is. */
interface Request<Result> {
  send(link: PathLink, limit: Canceller): Promise<Result>;
  /** Besides a lost connection, which always is. */
  worthRepeating?(problem: Problem): boolean;
}

/** The bastion frees a port a moment after the run that held it has ended. */
const LISTEN_GRACE_MS = 1000;

/**
 * The login to one route, made when it is first needed and again after it was lost. At its timeout, each
 * wait rejects with the last real problem; a problem that cannot improve rejects it at once.
 */
export class Session {
  readonly #route: Route;
  readonly #observer: RouteObserver;
  readonly #keeper: LinkKeeper;
  readonly #waits = new Set<Canceller>();
  readonly #listeners = new Set<RemoteListener>();
  /** The newest refusal that a wait is trying to outlast. */
  #refusal: Problem | undefined;

  constructor(route: Route, dialer: Dialer, observer: RouteObserver) {
    this.#route = route;
    this.#observer = observer;
    this.#keeper = new LinkKeeper(route, dialer, observer);
  }

  get state(): SessionState {
    return this.#keeper.state;
  }

  /** Undefined while there is none. */
  get link(): PathLink | undefined {
    return this.#keeper.currentLink;
  }

  /** A sentence for someone who watches. Undefined while nobody waits. */
  get waitingFor(): string | undefined {
    const { link } = this;
    if (this.#waits.size === 0) return undefined;
    if (!link) return this.#keeper.waitingFor;
    return this.#refusal ? describeRetry(this.#refusal) : `Waiting for the target behind ${link.name}...`;
  }

  /** With a target, it also proves what a link needs for that target alone, such as a session of its own. */
  ready(wait: Wait, target?: Target): Promise<void> {
    const request = attemptRequest(wait, async (link, attempt) => {
      if (target) await link.prepare?.(target, attempt);
    });
    return this.#ask(request, wait);
  }

  /** Waits for a target that is still booting. */
  async checkTarget(target: Target, wait: Wait): Promise<void> {
    const worthRepeating = (problem: Problem): boolean => problem.transient === true;
    const request = attemptRequest(wait, (link, attempt) => checkTarget(link, target, attempt));
    await this.#ask({ ...request, worthRepeating }, wait);
  }

  /** Waits for a link, but tries the target only once. */
  async connect(target: Target, wait: Wait): Promise<Stream> {
    const link = this.#keeper.currentLink;
    const request = attemptRequest(wait, (current, attempt) => current.connect(target, attempt));
    try {
      return await this.#ask(request, wait);
    } catch (error) {
      // Giving up a silent link takes about as long as one wait, which leaves the next login no time.
      if (!link?.wentSilent?.() || !problemOf(error).transient) throw error;
      return this.#ask(request, wait);
    }
  }

  /** Resolves once the bastion listens, and listens again after each redial. */
  async listen(address: Address, accept: (stream: Stream) => void, wait: Wait): Promise<Binding> {
    const listener = new RemoteListener(address, accept, this.#keeper, this.#observer);
    let firstRefusal: number | undefined;
    await this.#ask(
      {
        send: (link, { signal }) => listener.bind(link, signal),
        // A refusal does not say whether the port is held or forbidden.
        worthRepeating: ({ code }) =>
          code !== 'exposed-port' &&
          (this.#keeper.hasLostLink ||
            performance.now() - (firstRefusal ??= performance.now()) < LISTEN_GRACE_MS),
      },
      wait,
    );
    this.#listeners.add(listener);
    listener.keepBound();
    return {
      close: async () => {
        this.#listeners.delete(listener);
        await listener.close();
      },
    };
  }

  /** Lets the next use dial at once after a problem that cannot improve, since someone may have mended it. */
  forgetFailure(): void {
    this.#keeper.forgetFailure();
  }

  /** Cancels all waits, delivers what the link has taken, and ends the login. A loss is a warning. The next use dials again. */
  async disconnect(): Promise<void> {
    for (const wait of this.#waits) wait.abort();
    const disconnected = this.#keeper.disconnect();
    for (const listener of this.#listeners) listener.stopDialling();
    await disconnected;
  }

  #ask<Result>(request: Request<Result>, wait: Wait): Promise<Result> {
    return withDeadline({ ...wait, timeoutMs: this.#timeLeft(wait) }, async (limit) => {
      this.#waits.add(limit);
      try {
        return await this.#repeat(request, limit, wait.timeoutMs);
      } finally {
        this.#waits.delete(limit);
        if (this.#waits.size === 0) this.#refusal = undefined;
      }
    });
  }

  /** Short waits share one outage, so that fifty of them in a row take no longer than one. */
  #timeLeft({ timeoutMs }: Wait): number {
    const isShort = timeoutMs < this.#route.connectTimeoutMs;
    return isShort ? Math.max(0, timeoutMs - this.#keeper.outageMs) : timeoutMs;
  }

  async #repeat<Result>(request: Request<Result>, limit: Canceller, timeoutMs: number): Promise<Result> {
    const backoff = new Backoff(50, 1000);
    let link: PathLink | undefined;
    let problem: Problem | undefined;
    try {
      for (;;) {
        link = await this.#keeper.link(limit);
        try {
          return await request.send(link, limit);
        } catch (error) {
          // An earlier refusal says more than the silence that the timeout fell into.
          if (limit.aborted && error instanceof JumphostError) problem ??= error.problem;
          limit.throwIfAborted();
          problem = problemOf(error);
          if (problem.code !== 'connection-lost' && !request.worthRepeating?.(problem)) throw error;
          this.#refusal = problem;
        }
        await backoff.pause(limit);
        link = undefined;
      }
    } catch (error) {
      if (!isTimeout(error)) throw error;
      throw new JumphostError(link && problem ? problem : await this.#keeper.lastProblem(timeoutMs));
    }
  }
}

function attemptRequest<Result>(
  { timeoutMs }: Wait,
  work: (link: PathLink, attempt: Attempt) => Promise<Result>,
): Request<Result> {
  return {
    send: (link, limit) => Attempt.run(limit, { limitMs: timeoutMs }, (attempt) => work(link, attempt)),
  };
}
