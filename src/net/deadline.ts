import { type Cancellation, Canceller } from './cancellation.ts';

export interface Wait {
  readonly timeoutMs: number;
  readonly signal?: Cancellation;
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

/** Gives `work` a canceller that aborts with the wait's signal, or with a timeout once its time is up. */
export async function withDeadline<Result>(
  { timeoutMs, signal }: Wait,
  work: (limit: Canceller) => Promise<Result>,
): Promise<Result> {
  signal?.throwIfAborted();
  const limit = new Canceller();
  const cancel = (): void => limit.abort(signal?.reason);
  const timer = setTimeout(() => limit.abort(timeoutError()), timeoutMs);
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
