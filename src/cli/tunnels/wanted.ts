// What `open` and `exec` were asked for, in the terms of the provider's own blocks.
import { legKind } from '../../legs/kinds.ts';
import { isPort } from '../../model/address.ts';
import type { HostKeys } from '../../model/host-keys.ts';
import type { Attributes, Known } from '../../model/schema.ts';
import type { TunnelKind } from '../../provider/kinds/kind.ts';
import type { Bastion } from '../../settings/bastion.ts';
import { UsageError } from '../command.ts';

export interface WantedTunnel {
  /** Its address in the state, or its TARGET as it was typed. */
  readonly name: string;
  readonly kind: TunnelKind;
  /** A null `local_port` leaves the choice to the command. */
  readonly values: Known<Attributes>;
  readonly bastion: Bastion;
  /** Credentials that the provider block had, that the state lacks, and that nothing else has given. */
  readonly missingSecrets?: readonly string[];
  /** Those that the state remembers. */
  readonly hostKeys?: HostKeys;
}

export interface Wanted {
  readonly tunnels: readonly WantedTunnel[];
  /** The first tunnel is first only by the order of a state, so nothing may be aimed at it. */
  readonly firstIsArbitrary?: boolean;
}

/** Reads `[LOCAL_PORT=]REST`. */
export function splitLocalPort(operand: string): { port: number | null; rest: string } {
  const [, digits, rest = operand] = /^(\d+)=(.*)$/s.exec(operand) ?? [];
  if (digits === undefined) return { port: null, rest };
  if (!isPort(Number(digits))) throw new UsageError('A local port is a whole number from 1 to 65535.');
  return { port: Number(digits), rest };
}

export function reachesAnyHost({ lastLeg }: Bastion): boolean {
  return legKind(lastLeg).supports.anyHost;
}
