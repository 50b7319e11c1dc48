import { setMaxListeners } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { readLedgers } from '../../control/ledger.ts';
import { sidecarsOfRun } from '../../control/run-sidecars.ts';
import type { SidecarFiles } from '../../control/sidecar-files.ts';
import { ask, askAll } from '../../control/sidecars.ts';
import { tellSidecarsOfBlock } from '../../control/tunnels.ts';
import type { Owner } from '../../model/lease.ts';
import { JumphostError, type Problem, problemOf } from '../../model/problem.ts';
import { type Endpoint, endpointOf } from './endpoint.ts';
import { openOne } from './open-one.ts';
import type { ResolvedTunnel } from './resolve.ts';

const WATCH_MS = 500;

function sidecarEnded({ logFile }: SidecarFiles, remedy: string): Problem {
  return {
    code: 'sidecar-failed',
    cause: 'The sidecar that held the tunnels has ended, and their connections were cut.',
    remedy: `${remedy} Its log is ${logFile}.`,
  };
}

/** Holds a command's tunnels in the same sidecars that Terraform's are in. */
export class Holder {
  /** Something that a client wrote is not known to have arrived. */
  hasLostBytes = false;
  readonly #owner: Owner;
  readonly #warn: (problem: Problem) => void;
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
  async open(tunnels: readonly ResolvedTunnel[], signal: AbortSignal): Promise<Endpoint[]> {
    this.#tunnels = tunnels;
    const opened = await this.#openAll('usable', signal);
    // From here on the ports are known to others, and may not move.
    this.#tunnels = opened.map(({ tunnel, port }) => ({
      ...tunnel,
      values: { ...tunnel.values, local_port: port },
    }));
    return opened.map(({ tunnel, port }) => endpointOf(tunnel, port));
  }

  /** What each dial in progress is waiting for, as a sentence. */
  async waits(signal: AbortSignal): Promise<string[]> {
    const statuses = await askAll(await sidecarsOfRun(this.#owner.pid), 'status', {}, { signal });
    return statuses.flatMap(({ waitingFor }) => waitingFor ?? []);
  }

  /** Passes on warnings until the signal. Throws if a sidecar ends first. */
  async watch(signal: AbortSignal): Promise<void> {
    const lost = await this.#firstLost(signal);
    if (lost) throw new JumphostError(sidecarEnded(lost, 'Run the command again.'));
  }

  /** The same, but takes the ports again, since a program is using them and a stranger could get its requests. */
  async keepOpen(signal: AbortSignal): Promise<void> {
    try {
      for (let lost; (lost = await this.#firstLost(signal));) {
        await this.#openAll('listening', signal);
        this.#warn(sidecarEnded(lost, 'They are open again, on the same ports.'));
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

  async #openAll(
    until: 'usable' | 'listening',
    outer: AbortSignal,
  ): Promise<{ tunnel: ResolvedTunnel; port: number }[]> {
    const failed = new AbortController();
    const signal = AbortSignal.any([outer, failed.signal]);
    setMaxListeners(0, signal);
    const shared = {
      owner: this.#owner,
      until,
      signal,
      warn: this.#warn,
      isOneOfMany: this.#tunnels.length > 1,
    };
    const opening = this.#tunnels.map(async (tunnel, index) => ({
      tunnel,
      port: await openOne(tunnel, { ...shared, blockId: this.#idOf(index) }),
    }));
    try {
      const opened = await Promise.all(opening);
      this.#sidecars = await sidecarsOfRun(this.#owner.pid);
      return opened;
    } finally {
      failed.abort();
      await Promise.allSettled(opening);
    }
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
    for (;;) {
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
