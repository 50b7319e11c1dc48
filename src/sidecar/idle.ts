import type { Session } from '../dial/session.ts';
import type { KeptLogin } from './kept-login.ts';
import type { Log } from './log.ts';
import type { Tunnels } from './ports/tunnels.ts';
import type { Runs } from './runs.ts';

/** A single timer would not count the time for which the machine sleeps. */
const HOLD_POLL_MS = 1000;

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
  #linger: NodeJS.Timeout | undefined;
  #hold: NodeJS.Timeout | undefined;

  constructor(host: IdleHost) {
    this.#host = host;
  }

  stopLingering(): void {
    clearTimeout(this.#linger);
    this.#linger = undefined;
  }

  check(): void {
    const { session, keptLogin } = this.#host;
    const { lingerMs } = keptLogin.terms;
    clearTimeout(this.#hold);
    // A held login outlasts a lost link too, since the sidecar still has the passphrase and the password.
    if (keptLogin.isHeld) this.#hold = setTimeout(() => this.check(), HOLD_POLL_MS).unref();
    else if (this.#host.isNeeded()) this.#dropUnneededSession();
    else if (lingerMs > 0 && session?.state === 'connected')
      this.#linger ??= setTimeout(() => this.#host.onUnused(), lingerMs);
    else this.#host.onUnused();
  }

  /** Only a close ends the login early: a run that merely has no tunnel yet is about to open one. */
  #dropUnneededSession(): void {
    const { session, keptLogin, runs, tunnels, log } = this.#host;
    if (!session || session.state === 'idle' || keptLogin.isKept) return;
    const open = tunnels.all;
    if (open.length === 0 && runs.all.length > 0) return;
    if (open.some((tunnel) => tunnel.needsSession(tunnels.leasesOf(tunnel)))) return;
    if (tunnels.isClosing || runs.all.some((run) => run.keepsLogin || run.opening > 0)) return;
    log('No tunnel needs the login any more');
    void session.disconnect();
  }
}
