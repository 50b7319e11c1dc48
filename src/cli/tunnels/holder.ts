import { setMaxListeners } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { readLedgers } from '../../control/ledger.ts';
import { recoverTunnels } from '../../control/recovery.ts';
import { sidecarsOfRun } from '../../control/run-sidecars.ts';
import type { SidecarFiles } from '../../control/sidecar-files.ts';
import { ask, askAll } from '../../control/sidecars.ts';
import { tellSidecarsOfBlock } from '../../control/tunnels.ts';
import { routesForTunnels } from '../../legs/direct/spec.ts';
import type { Owner } from '../../model/lease.ts';
import { JumphostError, type Problem, problemOf } from '../../model/problem.ts';
import { type TunnelAddress, endpointOf } from './tunnel-address.ts';
import { openOne } from './open-one.ts';
import type { ResolvedTunnel } from './resolve.ts';

const WATCH_MS = 500;

function sidecarEnded({ logFile }: SidecarFiles): Problem {
  return {
    code: 'sidecar-failed',
    cause: 'The sidecar that held the tunnels has ended, and their connections were cut.',
    remedy: `Run the command again. Its log is ${logFile}.`,
  };
}

/** Holds a command's tunnels in the same sidecars that Terraform's are in. */
export class Holder {
  /** Something that a client wrote is not known to have arrived. */
  hasLostBytes = false;
  readonly #owner: Owner;
  readonly #warn: (problem: Problem) => void;
  readonly #attended = new Set<string>();
  #tunnels: readonly ResolvedTunnel[] = [];
  #sidecars: readonly SidecarFiles[] = [];

  constructor(owner: Owner, warn: (problem: Problem) => void) {
    this.#owner = owner;
    this.#warn = (problem): void => {
      this.hasLostBytes ||= problem.lostBytes === true;
      warn(problem);
    };
  }

  /** Resolves once all are usable, and fails as soon as one is not. */
  async open(tunnels: readonly ResolvedTunnel[], outer: AbortSignal): Promise<TunnelAddress[]> {
    this.#tunnels = tunnels;
    const failed = new AbortController();
    const signal = AbortSignal.any([outer, failed.signal]);
    setMaxListeners(0, signal);
    const shared = { owner: this.#owner, signal, warn: this.#warn, isOneOfMany: tunnels.length > 1 };
    const opening = tunnels.map(async (tunnel, index) =>
      endpointOf(tunnel, await openOne(tunnel, { ...shared, blockId: this.#idOf(index) })),
    );
    try {
      const endpoints = await Promise.all(opening);
      this.#sidecars = await sidecarsOfRun(this.#owner.pid);
      return endpoints;
    } finally {
      failed.abort();
      await Promise.allSettled(opening);
    }
  }

  /** What each dial in progress is waiting for, as a sentence. */
  async waits(signal: AbortSignal): Promise<string[]> {
    const statuses = await askAll(await sidecarsOfRun(this.#owner.pid), 'status', {}, { signal });
    return statuses.flatMap(({ waitingFor }) => waitingFor ?? []);
  }

  /** Passes on warnings, and takes the questions of a redial, until the signal. Throws if a sidecar ends first. */
  async watch(signal: AbortSignal): Promise<void> {
    const lost = await this.#firstLost(signal);
    if (lost) throw new JumphostError(sidecarEnded(lost));
  }

  /** The same, but takes the ports again, since a program is using them and a stranger could get its requests. */
  async keepOpen(signal: AbortSignal): Promise<void> {
    const routes = this.#tunnels.flatMap(({ route }) => routesForTunnels(route));
    try {
      for (let lost; (lost = await this.#firstLost(signal));) {
        const { folder, name } = lost;
        const ledgers = await readLedgers(folder);
        // Only its ledger says what to reopen.
        if (!ledgers.some(({ files }) => files.name === name)) this.#warn(sidecarEnded(lost));
        await recoverTunnels(ledgers, this.#owner, () => Promise.resolve(routes), {
          signal,
          warn: this.#warn,
        });
        this.#sidecars = await sidecarsOfRun(this.#owner.pid);
      }
    } catch (error) {
      if (!signal.aborted) this.#warn(problemOf(error));
    }
  }

  /** Waits for what is on its way, until the signal. The ports are free when it resolves. */
  async close(signal: AbortSignal): Promise<void> {
    const options = { signal, warn: this.#warn };
    setMaxListeners(0, options.signal);
    const answers = await Promise.allSettled(
      this.#tunnels.map((_, index) =>
        tellSidecarsOfBlock(
          'close',
          { owner: this.#owner, blockId: this.#idOf(index), keepsLogin: false },
          options,
        ),
      ),
    );
    this.hasLostBytes ||= answers.some((answer) => answer.status === 'rejected' || !answer.value);
  }

  #idOf(index: number): string {
    return `command-${this.#owner.pid}-${index + 1}`;
  }

  /** Stays with a sidecar for its notices and questions. One that comes back after a kill is attended anew. */
  #attend(sidecar: SidecarFiles, signal: AbortSignal): void {
    if (this.#attended.has(sidecar.name)) return;
    this.#attended.add(sidecar.name);
    void ask(sidecar, 'attend', {}, { signal, workMs: Infinity, attendsFor: this.#owner })
      .catch(() => undefined)
      .then(() => this.#attended.delete(sidecar.name));
  }

  /** Passes on its warnings. */
  async #answers(sidecar: SidecarFiles, signal: AbortSignal): Promise<boolean> {
    const askOnce = async (): Promise<boolean> =>
      (await ask(sidecar, 'warnings', { owner: this.#owner }, { signal, warn: this.#warn })) !== undefined;
    if (await askOnce()) return true;
    // Reading the ledgers waits for a keeper that is bringing the sidecar back.
    await readLedgers(sidecar.folder);
    return askOnce();
  }

  /** Undefined at the signal. */
  async #firstLost(signal: AbortSignal): Promise<SidecarFiles | undefined> {
    setMaxListeners(0, signal);
    for (;;) {
      for (const sidecar of this.#sidecars) this.#attend(sidecar, signal);
      await sleep(WATCH_MS, undefined, { signal }).catch(() => undefined);
      for (const sidecar of this.#sidecars) {
        try {
          if (!(await this.#answers(sidecar, signal))) return sidecar;
        } catch (error) {
          if (!signal.aborted) this.#warn(problemOf(error));
        }
      }
      if (signal.aborted) return undefined;
    }
  }
}
