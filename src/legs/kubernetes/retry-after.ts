import type { Attempt } from '../../dial/attempt.ts';
import type { Problem } from '../../model/problem.ts';
import { pause } from '../../net/deadline.ts';

/** A mistaken header must not close a tunnel for the rest of the day. */
const LONGEST_MS = 60_000;

/** Holds back every request to an API server for as long as its last `Retry-After` asked. */
export class RetryAfter {
  #ban: { readonly until: number; readonly problem: Problem } | undefined;

  /** Like kubectl, it takes only a number of seconds. `problem` is told to those whose time runs out meanwhile. */
  note(header: string | undefined, problem: Problem): void {
    if (!/^\d+$/.test(header ?? '')) return;
    const until = performance.now() + Math.min(Number(header) * 1000, LONGEST_MS);
    if (until > (this.#ban?.until ?? 0)) this.#ban = { until, problem };
  }

  async passed(attempt: Attempt): Promise<void> {
    while (this.#ban && this.#ban.until > performance.now()) {
      const { until, problem } = this.#ban;
      attempt.waitFor(() => problem);
      await pause(until - performance.now(), attempt.ended);
    }
  }
}
