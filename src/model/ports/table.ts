// The table of ports: every lease of every sidecar on the machine, and how two leases relate.
import { isDeepStrictEqual } from 'node:util';
import { isSameOwner, type Lease } from '../lease.ts';
import { type ListenAddress, overlaps, type TunnelSpec } from '../tunnel.ts';
import { compareFreshness } from './lease-state.ts';

export type Health = 'running' | 'stopped' | 'gone';

/** A lease as its sidecar writes it down. */
export interface GrantedLease {
  /** Names the lease within its sidecar. */
  readonly id: number;
  readonly lease: Lease;
  readonly listenAddress: ListenAddress;
  readonly spec: TunnelSpec;
  /** It only keeps the port, and carries no connection. */
  readonly isReservation: boolean;
  /** When it was granted, by `sharedClock`. */
  readonly since: number;
  /** The sidecar that served the block while it was planned, if its provider block has had new secrets since. */
  readonly renews?: string;
}

export interface HeldLease extends GrantedLease {
  /** The name of the sidecar that has the lease. Equal routes have one sidecar, so this stands for the route. */
  readonly sidecar: string;
  readonly health: Health;
}

export type Table = readonly HeldLease[];

export function isSameRun(one: HeldLease, other: HeldLease): boolean {
  return isSameOwner(one.lease.owner, other.lease.owner);
}

export function hasSameTarget(one: HeldLease, other: HeldLease): boolean {
  return one.listenAddress.host === other.listenAddress.host && isDeepStrictEqual(one.spec, other.spec);
}

function isRenewalOf(later: HeldLease, earlier: HeldLease): boolean {
  return (
    later.renews === earlier.sidecar &&
    earlier.since < later.lease.plugin.startedAt &&
    isSameRun(later, earlier)
  );
}

/** Whether both have one route, credentials included, and one target. Nothing is guessed from where routes end. */
export function isSameTunnel(one: HeldLease, other: HeldLease): boolean {
  const isSameRoute = one.sidecar === other.sidecar || isRenewalOf(one, other) || isRenewalOf(other, one);
  return isSameRoute && !one.isReservation && !other.isReservation && hasSameTarget(one, other);
}

/** One of the two has no route yet, and they agree in all else. */
export function isEqualReservation(one: HeldLease, other: HeldLease): boolean {
  const isReserved = one.isReservation || other.isReservation;
  return isReserved && one.lease.key === other.lease.key && hasSameTarget(one, other);
}

/** Data sources of two aliases can have one id, so for them it proves nothing by itself. */
export function isSameBlock(one: HeldLease, other: HeldLease): boolean {
  if (one.lease.blockId !== other.lease.blockId || !isSameRun(one, other)) return false;
  if (one.lease.form !== 'data') return true;
  const areResumed = one.lease.state === 'saved' && other.lease.state === 'saved';
  return isSameTunnel(one, other) || (areResumed && isEqualReservation(one, other));
}

/** Which of two leases of one block stands. */
export function outranks(one: HeldLease, other: HeldLease): boolean {
  const differences = [
    Number(other.health === 'gone') - Number(one.health === 'gone'),
    Number(other.isReservation) - Number(one.isReservation),
    compareFreshness(one.lease.state, other.lease.state),
    one.since - other.since,
  ];
  return (differences.find((difference) => difference !== 0) ?? 0) > 0;
}

/** The leases on an address, with one for each block. */
export function leasesAt(table: Table, listenAddress: ListenAddress): HeldLease[] {
  const leases = table.filter((held) => overlaps(held.listenAddress, listenAddress));
  return leases.filter((held) => !leases.some((other) => isSameBlock(held, other) && outranks(other, held)));
}

/** The block has claimed the port again since, so a killed sidecar's lease is not to be brought back. */
export function isSuperseded(lost: HeldLease, table: Table): boolean {
  const isLater = (held: HeldLease): boolean => held.since > lost.since && !held.isReservation;
  return table.some(
    (held) => isLater(held) && overlaps(held.listenAddress, lost.listenAddress) && isSameBlock(held, lost),
  );
}

/** The dependents of a resource that is yet to be created wait for it, so none of them has its address. */
export function isUnusedReservation({ lease, isReservation }: HeldLease): boolean {
  return lease.form === 'planned' && isReservation;
}

/** The plan that was saved had both on this port, and so has shown that they are one tunnel. */
export function isConfirmedBySavedPlan(reservation: HeldLease, by: HeldLease): boolean {
  return (
    reservation.isReservation &&
    reservation.lease.state === 'saved' &&
    (by.lease.state === 'saved' || (by.lease.state === 'configured' && by.lease.portSource !== 'chosen')) &&
    isSameRun(reservation, by) &&
    isEqualReservation(reservation, by)
  );
}

export function isSucceededBy(held: HeldLease, successor: HeldLease): boolean {
  const { state, form, portSource, predecessors } = successor.lease;
  const configuresPort =
    state === 'configured' && portSource === 'configured' && (form === 'planned' || form === 'resource');
  const follows =
    (held.lease.state === 'replaced' && configuresPort) || predecessors?.includes(held.lease.blockId);
  return follows === true && isSameRun(held, successor);
}
