// Who gets a port on this machine. Safety does not rest on these rules, but on routing.ts. They let a good plan pass,
// and stop a bad one early with a remedy.
import { isLoopback } from '../tunnel.ts';
import { isLeaving, isUnsettled } from './lease-state.ts';
import { COMMON_RULES, type LeasePair, mayRenew, type Rule } from './rule.ts';
import {
  hasSameTarget,
  type HeldLease,
  isConfirmedBySavedPlan,
  isEqualReservation,
  isSameRun,
  isSameTunnel,
  isSucceededBy,
  isUnusedReservation,
} from './table.ts';

function callersTellRunsApart({ claim, other }: LeasePair): boolean {
  const areBothOpen = claim.lease.form === 'open' && other.lease.form === 'open';
  const { host } = claim.listenAddress;
  return claim.findsCallers && isLoopback(host) && host === other.listenAddress.host && !areBothOpen;
}

function isRecordedRival(own: HeldLease, other: HeldLease): boolean {
  const areRouted = !own.isReservation && !other.isReservation;
  return (
    areRouted && other.lease.portSource === 'recorded' && isSameRun(own, other) && !isSameTunnel(own, other)
  );
}

/** For each other lease on the port, the first rule that applies speaks. */
export const LOCAL_RULES = [
  {
    // The plan answers this with a new port for the block.
    name: 'recorded-for-two-tunnels',
    outcome: 'refuse',
    applies: ({ claim, other, own }) =>
      claim.mayMove === true &&
      (own?.lease.state === 'displaced' || (own?.lease.state === 'recorded' && isRecordedRival(own, other))),
  },
  ...COMMON_RULES,
  {
    name: 'each-run-has-its-own-tunnel',
    outcome: 'share',
    applies: (pair) => !isSameRun(pair.claim, pair.other) && callersTellRunsApart(pair),
  },
  { name: 'another-run', outcome: 'wait', applies: ({ claim, other }) => !isSameRun(claim, other) },

  // Saved plans, whose ports are reserved before their routes are known.
  {
    name: 'unused-reservation',
    outcome: 'share',
    applies: ({ claim, other }) =>
      isEqualReservation(claim, other) && [claim, other].some(isUnusedReservation),
  },
  {
    name: 'confirmed-by-saved-plan',
    outcome: 'share',
    applies: ({ claim, other }) =>
      isConfirmedBySavedPlan(claim, other) || isConfirmedBySavedPlan(other, claim),
  },
  {
    name: 'promised-to-a-new-resource',
    outcome: 'refuse',
    applies: ({ claim, other }) =>
      isUnusedReservation(other) && claim.lease.state === 'configured' && !hasSameTarget(claim, other),
  },
  {
    // Until the promised resource is there, nothing shows whether this one has the same route.
    name: 'promised-resource-comes-first',
    outcome: 'wait',
    applies: ({ claim: { lease }, other, leases }) =>
      isUnusedReservation(other) &&
      lease.state === 'configured' &&
      lease.form === 'planned' &&
      !leases.some(
        (held) => held.lease.form === 'planned' && held.lease.key === lease.key && isSameRun(held, other),
      ),
  },

  // Two blocks of one run with different tunnels.
  {
    name: 'successor',
    outcome: 'share',
    applies: ({ claim, other }) => isSucceededBy(other, claim) || isSucceededBy(claim, other),
  },
  {
    // If it is the apply that plans again, the resource's creation follows and settles this.
    name: 'secrets-may-be-renewed',
    outcome: 'dispute',
    applies: ({ claim, other, leases }) =>
      claim.lease.form === 'planned' &&
      leases.some((planned) => mayRenew(claim, planned) && isSameTunnel(planned, other)),
  },
  {
    // A refresh is let through, since only its lease keeps the port from leading to the newcomer's target.
    name: 'chosen-by-another-block',
    outcome: 'refuse',
    applies: ({ claim, other }) => other.lease.portSource === 'chosen' && claim.lease.state !== 'recorded',
  },
  {
    name: 'state-not-planned-yet',
    outcome: 'dispute',
    applies: ({ claim, other }) => [claim, other].some(({ lease }) => isUnsettled(lease.state)),
  },
  {
    name: 'old-addresses-only',
    outcome: 'dispute',
    applies: ({ claim, other }) => {
      const states = [claim.lease.state, other.lease.state];
      return states.every(isLeaving) || states.includes('displaced');
    },
  },
  {
    name: 'old-dependents-still-need-it',
    outcome: 'refuse',
    applies: ({ claim, other }) => [claim, other].some(({ lease }) => isLeaving(lease.state)),
  },
  { name: 'two-blocks', outcome: 'refuse', applies: () => true },
] as const satisfies readonly Rule[];
