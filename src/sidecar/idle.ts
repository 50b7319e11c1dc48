import type { Session } from '../dial/session.ts';
import type { Log } from './log.ts';
import type { Tunnels } from './ports/tunnels.ts';
import type { Runs } from './runs.ts';

export interface IdleHost {
  readonly session: Session | undefined;
  readonly lingerMs: number;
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

  constructor(host: IdleHost) {
    this.#host = host;
  }

  stopLingering(): void {
    clearTimeout(this.#linger);
    this.#linger = undefined;
  }

  check(): void {
    const { session, lingerMs } = this.#host;
    if (this.#host.isNeeded()) this.#dropUnneededSession();
    else if (lingerMs > 0 && session?.state === 'connected')
      this.#linger ??= setTimeout(() => this.#host.onUnused(), lingerMs);
    else this.#host.onUnused();
  }

  /** Only a close ends the login early: a run that merely has no tunnel yet is about to open one. */
  #dropUnneededSession(): void {
    const { session, lingerMs, runs, tunnels, log } = this.#host;
    if (!session || session.state === 'idle' || lingerMs > 0) return;
    const open = tunnels.all;
    if (open.length === 0 && runs.all.length > 0) return;
    if (open.some((tunnel) => tunnel.needsSession(tunnels.leasesOf(tunnel)))) return;
    if (tunnels.isClosing || runs.all.some((run) => run.keepsLogin || run.opening > 0)) return;
    log('No tunnel needs the login any more');
    void session.disconnect();
  }
}
