import type { FaultProxy, Rates } from '../../test/support/fault-proxy.ts';
import type { HeldTunnels } from '../../test/support/held-tunnels.ts';
import type { Random } from './random.ts';

export const SLOW_LINKS: Readonly<Record<string, Rates>> = {
  'slow link': { up: 500_000, down: 500_000 },
  'lopsided link': { up: 250_000, down: 12_000_000 },
};

export interface Fault {
  readonly name: string;
  /** Resolves once the sidecar has noticed. `probe` checks that a new connection works. */
  inject(probe: () => Promise<void>): Promise<void>;
}

/** One way to the target, held open, with the faults that it can have. */
export interface SoakRig {
  readonly held: HeldTunnels<'target'>;
  readonly carriesHalfClose: boolean;
  /** All that leaves this machine passes it. Without one, the link is never slow. */
  readonly link?: FaultProxy;
  /** A login that has been fast queues megabytes. A rekey, or a jump host's download, is silent until they have arrived. */
  readonly slowsOnlyNewLogins?: boolean;
  nextFault(random: Random): Fault;
}

export type StartSoakRig = (targetPort: number) => Promise<SoakRig>;
