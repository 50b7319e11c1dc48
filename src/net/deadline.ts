import { type Cancellation, Canceller } from './cancellation.ts';

/** A deadline looks at the clock this often. */
const STEP_MS = 1000;
/** A step that took this much longer was slept through. */
const SUSPENSION_MS = 4000;
/** Work that blocks the process looks like a suspension, and must not make a wait endless. */
const MOST_FRESH_STARTS = 3;

export interface Wait {
  readonly timeoutMs: number;
  readonly signal?: Cancellation;
  /** The reason with which a suspension ends the wait. Without one, the wait starts afresh. */
  readonly ifSuspended?: Error;
}

let stops = 0;
let stoppedAt = 0;
let stoppedMs = 0;

/** Milliseconds on the clock that this process's waits go by. It stands still while a person types an answer. */
export function waitClock(): number {
  return (stops > 0 ? stoppedAt : performance.now()) - stoppedMs;
}

/** Lets no deadline of this process come nearer during `work`. */
export async function withClockStopped<Result>(work: () => Promise<Result>): Promise<Result> {
  if (stops++ === 0) stoppedAt = performance.now();
  try {
    return await work();
  } finally {
    if (--stops === 0) stoppedMs += performance.now() - stoppedAt;
  }
}

/** Settles as `work` does, or rejects with the signal's reason. The work itself goes on. */
export function abortable<Result>(work: Promise<Result>, signal: Cancellation): Promise<Result> {
  return new Promise((resolve, reject) => {
    const abort = (): void => reject(signal.reason as Error);
    if (signal.aborted) abort();
    else signal.addEventListener('abort', abort);
    void work.then(resolve, reject).finally(() => signal.removeEventListener('abort', abort));
  });
}

export function timeoutError(): DOMException {
  return new DOMException('The time ran out.', 'TimeoutError');
}

export function isTimeout(error: unknown): boolean {
  return (error as Error | undefined)?.name === 'TimeoutError';
}

/**
 * Gives `work` a canceller that aborts with the wait's signal, or with a timeout once its time is up. Nobody else is
 * to blame for time in which this process was suspended, so the wait gets all of its time again after that.
 */
export async function withDeadline<Result>(
  { timeoutMs, signal, ifSuspended }: Wait,
  work: (limit: Canceller) => Promise<Result>,
): Promise<Result> {
  signal?.throwIfAborted();
  const limit = new Canceller();
  const cancel = (): void => limit.abort(signal?.reason);
  let endsAt = waitClock() + timeoutMs;
  let freshStarts = 0;
  const startStep = (ms: number): NodeJS.Timeout => setTimeout(endStep, ms, Date.now() + ms);
  // Only the wall clock goes on during sleep on every system.
  const endStep = (dueAt: number): void => {
    if (Date.now() - dueAt > SUSPENSION_MS && freshStarts++ < MOST_FRESH_STARTS) {
      if (ifSuspended) limit.abort(ifSuspended);
      endsAt = waitClock() + timeoutMs;
    }
    const leftMs = endsAt - waitClock();
    if (leftMs < 1) limit.abort(timeoutError());
    else timer = startStep(stops > 0 ? STEP_MS : Math.min(leftMs, STEP_MS));
  };
  let timer = startStep(Math.min(timeoutMs, STEP_MS));
  signal?.addEventListener('abort', cancel);
  try {
    return await work(limit);
  } finally {
    // Node then keeps its list of the timers of that length, which the next connection would have to make again.
    clearTimeout(timer.unref());
    signal?.removeEventListener('abort', cancel);
  }
}

/** Rejects with the signal's reason. */
export async function pause(ms: number, signal: Cancellation): Promise<void> {
  let timer: NodeJS.Timeout | undefined;
  const passed = new Promise((resolve) => (timer = setTimeout(resolve, ms)));
  await abortable(passed, signal).finally(() => clearTimeout(timer));
}
