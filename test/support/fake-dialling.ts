import { PassThrough } from 'node:stream';
import { Attempt } from '../../src/dial/attempt.ts';
import type { Dialer } from '../../src/dial/leg.ts';
import type { Link, PathLink } from '../../src/dial/link.ts';
import { JumphostError, type Problem, type ProblemCode, problemOf } from '../../src/model/problem.ts';

export function problem(code: ProblemCode, more: Partial<Problem> = {}): Problem {
  return { code, cause: `The cause of ${code}.`, remedy: `The remedy for ${code}.`, ...more };
}

export const UNREACHABLE = problem('unreachable', { transient: true });
export const LOST = problem('connection-lost', { transient: true });

export interface FakeLink extends PathLink {
  closed: boolean;
  silent: boolean;
  lose(): void;
}

export function fakeLink(name = 'bastion', connect?: Link['connect']): FakeLink {
  let lose = (): void => undefined;
  const lost = new Promise<Problem>((resolve) => (lose = () => resolve(LOST)));
  const link: FakeLink = {
    name,
    lost,
    lose,
    closed: false,
    silent: false,
    connect: connect ?? (() => Promise.resolve(new PassThrough())),
    wentSilent: () => link.silent,
    close() {
      link.closed = true;
      return Promise.resolve();
    },
  };
  return link;
}

/** Waits until the attempt ends, and has `stuck` as its reason for a timeout. */
export function hang(attempt: Attempt, stuck: Problem): Promise<never> {
  attempt.waitFor(() => stuck);
  return attempt.until(new Promise<never>(() => undefined));
}

/** Each dial has the next outcome, and the last one repeats. */
export class FakeDialer implements Dialer {
  readonly progress = undefined;
  /** When each dial began. */
  readonly times: number[] = [];
  readonly #outcomes: (PathLink | Problem | 'silence')[];

  constructor(...outcomes: (PathLink | Problem | 'silence')[]) {
    this.#outcomes = outcomes;
  }

  dial(signal: AbortSignal): Promise<PathLink> {
    const outcome = this.#outcomes[this.times.length] ?? this.#outcomes.at(-1) ?? 'silence';
    this.times.push(performance.now());
    return Attempt.run(signal, { limitMs: 0 }, (attempt) => {
      if (outcome === 'silence') return hang(attempt, problem('handshake'));
      return 'code' in outcome ? Promise.reject(new JumphostError(outcome)) : Promise.resolve(outcome);
    });
  }

  forgetFailures(): void {
    // It remembers none.
  }
}

/** Lets a test look at a promise between steps of a fake clock. */
export function watch<Value>(work: Promise<Value>): { done: boolean; value?: Value; problem?: Problem } {
  const seen: ReturnType<typeof watch<Value>> = { done: false };
  work.then(
    (value) => Object.assign(seen, { done: true, value }),
    (error: unknown) => Object.assign(seen, { done: true, problem: problemOf(error) }),
  );
  return seen;
}
