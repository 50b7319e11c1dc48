import type { Session } from '../dial/session.ts';
import type { KeptLogin } from './kept-login.ts';
import type { Log } from './log.ts';
import type { Tunnels } from './ports/tunnels.ts';
import type { Runs } from './runs.ts';

/** A single timer would not count the time for which the machine sleeps. */
const POLL_MS = 1000;

export interface IdleHost {
  readonly session: Session | undefined;
  readonly keptLogin: KeptLogin;
  readonly runs: Runs;
  readonly tunnels: Tunnels;
  readonly log: Log;
  isNeeded(): boolean;
  onUnused(): void;
}

/** Decides when the login ends, and when the process does. */
export class IdleWatch {
  readonly #host: IdleHost;
  /** By the wall clock, so that sleep counts too. */
  #unusedSince: number | undefined;
  #timer: NodeJS.Timeout | undefined;

  constructor(host: IdleHost) {
    this.#host = host;
  }

  stopLingering(): void {
    clearTimeout(this.#timer);
    this.#unusedSince = undefined;
  }

  check(): void {
    if (this.#host.isNeeded()) {
      this.#dropUnneededSession();
      return;
    }
    const { session, keptLogin } = this.#host;
    const { lingerMs, heldUntil = 0 } = keptLogin.terms;
    this.#unusedSince ??= Date.now();
    // A held login outlasts a lost link too, since the sidecar still has the passphrase and the password.
    const lingersUntil = session?.state === 'connected' ? this.#unusedSince + lingerMs : 0;
    const leftMs = Math.max(heldUntil, lingersUntil) - Date.now();
    clearTimeout(this.#timer);
    if (leftMs > 0) this.#timer = setTimeout(() => this.check(), Math.min(leftMs, POLL_MS));
    else this.#host.onUnused();
  }

  /** Only a close ends the login early: a run that merely has no tunnel yet is about to open one. */
  #dropUnneededSession(): void {
    const { session, keptLogin, runs, tunnels, log } = this.#host;
    if (!session || session.state === 'idle' || keptLogin.isKept) return;
    if (tunnels.needSession || (tunnels.count === 0 && runs.all.length > 0)) return;
    if (runs.all.some((run) => run.keepsLogin || run.opening > 0)) return;
    log('No tunnel needs the login any more');
    void session.disconnect();
  }
}
