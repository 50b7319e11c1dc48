import type { Attempt } from '../../dial/attempt.ts';
import { Serial } from '../../system/serial.ts';

/** Lets one attempt work at a time, so that a burst of connections shares what the first of them fetches. */
export class Turns {
  readonly #serial = new Serial();
  #working: Attempt | undefined;

  async take<Result>(attempt: Attempt, work: () => Promise<Result>): Promise<Result> {
    const turn = this.#serial.run(() => {
      attempt.signal.throwIfAborted();
      this.#working = attempt;
      return work().finally(() => (this.#working = undefined));
    });
    const working = this.#working;
    if (working) attempt.waitFor(() => working.stuck);
    return attempt.until(turn);
  }
}
