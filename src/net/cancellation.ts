/** The part of an AbortSignal that waiting needs. */
export interface Cancellation {
  readonly aborted: boolean;
  readonly reason: AbortSignal['reason'];
  throwIfAborted(): void;
  addEventListener(event: 'abort', listener: () => void): void;
  removeEventListener(event: 'abort', listener: () => void): void;
}

/** A shared reason, since making an exception with its stack for every connection is slow. */
export const CLOSED = new DOMException('The connection was closed.', 'AbortError');

/**
 * An AbortController and its signal in one. Each connection needs three, and Node's own are slow to make.
 */
export class Canceller implements Cancellation {
  aborted = false;
  reason: unknown;
  #listeners: (() => void)[] = [];
  #controller: AbortController | undefined;

  /** For code that takes only the real thing. */
  get signal(): AbortSignal {
    this.#controller ??= new AbortController();
    if (this.aborted) this.#controller.abort(this.reason);
    return this.#controller.signal;
  }

  abort(reason?: unknown): void {
    if (this.aborted) return;
    this.aborted = true;
    this.reason = reason ?? AbortSignal.abort().reason;
    this.#controller?.abort(this.reason);
    for (let listener; (listener = this.#listeners.shift());) listener();
  }

  throwIfAborted(): void {
    if (this.aborted) throw this.reason;
  }

  addEventListener(_event: 'abort', listener: () => void): void {
    this.#listeners.push(listener);
  }

  removeEventListener(_event: 'abort', listener: () => void): void {
    this.#listeners = this.#listeners.filter((other) => other !== listener);
  }
}
