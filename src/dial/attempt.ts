import { formatDuration } from '../model/duration.ts';
import { JumphostError, type Problem, type Stage } from '../model/problem.ts';
import { type Cancellation, Canceller } from '../net/cancellation.ts';
import { abortable, isTimeout } from '../net/deadline.ts';

/** A stage that a dial has passed, for `check` and for timeouts. */
export interface Progress {
  readonly hop: string;
  readonly stage: Stage;
  readonly note?: string;
}

/** Time that went into work on this machine. */
interface LocalWork {
  readonly task: string;
  readonly remedy: string;
  readonly ms: number;
  /** A passed stage has mentioned it. */
  isNoted?: boolean;
}

/** Work that takes less of the whole time than this is not why the time ran out. */
const NOTABLE_SHARE = 0.2;
/** Longer work is named beside the stage that it delayed. */
const NOTABLE_MS = 1000;

/** What a part of an attempt does differently from the whole. */
export interface AttemptScope {
  /** The whole time that was allowed, for messages. */
  readonly limitMs: number;
  /** Names the leg that is being established. */
  readonly hop?: string;
  readonly onProgress?: (progress: Progress) => void;
  /** Gets what a server says to the user, as printable lines, while there is still time to act on it. */
  readonly onWords?: (hop: string, words: string) => void;
  /** The whole attempt's list, if this is a part. */
  readonly localWork?: LocalWork[];
  readonly inTurn?: <T>(login: () => Promise<T>, attempt: Attempt) => Promise<T>;
}

/** One dial or connection in progress. Each step says what it waits for, so that a timeout can name the cause. */
export class Attempt {
  readonly #canceller = new Canceller();
  readonly #scope: AttemptScope;
  readonly #localWork: LocalWork[];
  #stuck: () => Problem = () => ({
    code: 'unreachable',
    stage: 'connect',
    cause: 'The time ran out before a connection was begun.',
    remedy: 'Raise connect_timeout.',
  });

  private constructor(scope: AttemptScope) {
    this.#scope = scope;
    this.#localWork = scope.localWork ?? [];
  }

  /** Runs `work` until `signal` aborts. If that is a timeout, the error is that of the step it was stuck in. */
  static async run<T>(
    signal: Cancellation,
    scope: AttemptScope,
    work: (attempt: Attempt) => Promise<T>,
  ): Promise<T> {
    const attempt = new Attempt(scope);
    const end = (): void => {
      if (isTimeout(signal.reason)) attempt.timeOut();
      else attempt.cancel(signal.reason);
    };
    if (signal.aborted) end();
    signal.addEventListener('abort', end);
    try {
      attempt.ended.throwIfAborted();
      return await work(attempt);
    } catch (error) {
      throw attempt.ended.aborted ? attempt.ended.reason : error;
    } finally {
      signal.removeEventListener('abort', end);
    }
  }

  /** Its reason is the error to throw. */
  get ended(): Cancellation {
    return this.#canceller;
  }

  /** `ended`, for code that takes only an AbortSignal. */
  get signal(): AbortSignal {
    return this.#canceller.signal;
  }

  get limitMs(): number {
    return this.#scope.limitMs;
  }

  /** What to report if the time ran out now. */
  get stuck(): Problem {
    const problem = { transient: true, ...this.#stuck() };
    const slow = this.#scope.localWork
      ? []
      : this.#localWork.filter(({ ms }) => ms > this.limitMs * NOTABLE_SHARE);
    return slow.reduce(
      (rest, { task, remedy, ms }) => ({
        ...rest,
        cause: `Of the ${formatDuration(this.limitMs)} allowed, ${formatDuration(ms)} went into ${task}. ${rest.cause}`,
        remedy: `${remedy} Otherwise: ${rest.remedy}`,
      }),
      problem,
    );
  }

  waitFor(problemOnTimeout: () => Problem): void {
    this.#stuck = problemOnTimeout;
  }

  timeOut(): void {
    this.cancel(new JumphostError(this.stuck));
  }

  cancel(reason?: unknown): void {
    this.#canceller.abort(reason);
  }

  /** Stops waiting when the attempt ends. Whoever began the work cleans it up. */
  until<T>(work: Promise<T>): Promise<T> {
    return abortable(work, this.ended);
  }

  /**
   * Runs work that does not depend on the network, so that no firewall is blamed for the time that it takes.
   * `task` completes "The time ran out while ...".
   */
  async workHere<T>(task: string, remedy: string, work: () => Promise<T>): Promise<T> {
    const [before, startedAt] = [this.#stuck, performance.now()];
    this.waitFor(() => ({
      code: 'slow-local-work',
      cause: `The time (${formatDuration(this.limitMs)}) ran out while ${task}.`,
      remedy,
      transient: false,
    }));
    try {
      return await this.until(work());
    } finally {
      this.#stuck = before;
      this.#localWork.push({ task, remedy, ms: Math.round(performance.now() - startedAt) });
    }
  }

  heard(words: string): void {
    const { hop, onWords } = this.#scope;
    if (hop !== undefined) onWords?.(hop, words);
  }

  passed(stage: Stage, note?: string): void {
    const { hop, onProgress } = this.#scope;
    if (hop === undefined) return;
    const delays = this.#localWork.filter(({ ms, isNoted }) => ms >= NOTABLE_MS && !isNoted);
    for (const delay of delays) delay.isNoted = true;
    const notes = [
      note ?? [],
      ...delays.map(({ task, ms }) => `${formatDuration(ms)} went into ${task}`),
    ].flat();
    onProgress?.({ hop, stage, note: notes.length > 0 ? notes.join('; ') : undefined });
  }

  /** Where several paths are tried at once, only one logs in at a time, so that nobody is asked for two codes. */
  inTurn<T>(login: () => Promise<T>): Promise<T> {
    return this.#scope.inTurn?.(login, this) ?? login();
  }

  /**
   * Runs a part of the work as an attempt of its own, which may end without ending this one. `reword` gets its
   * failure or its timeout, since the caller knows better what the part was for.
   */
  async part<T>(
    { reword, ...scope }: Partial<AttemptScope> & { readonly reword: (problem: Problem) => Problem },
    work: (part: Attempt) => Promise<T>,
  ): Promise<T> {
    try {
      const localWork = this.#localWork;
      return await Attempt.run(this.ended, { ...this.#scope, localWork, ...scope }, (part) => {
        this.waitFor(() => reword(part.stuck));
        return work(part);
      });
    } catch (error) {
      if (this.ended.aborted || !(error instanceof JumphostError)) throw error;
      throw new JumphostError(reword(error.problem));
    }
  }
}
