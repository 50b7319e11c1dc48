// The life of a lease. `nextState` is the only way from one state to another.

/** Why a block holds its port. Of two claims by one block, the one that is later in this list is the fresher. */
export const LEASE_STATES = [
  // The state records the port, and the block's plan is yet to say whether it stays.
  'recorded',
  // The state records the port, and the block's plan has failed, so it stays as it is.
  'plan-failed',
  // The plan keeps the port, but the block's settings are known only after apply. Until then the old ones serve.
  'kept',
  // A saved plan records the port, and does not change the target.
  'saved',
  // The block is deleted or moves away. Dependents may use the old address until the run ends.
  'leaving',
  // The block moves away because the state has its port for another tunnel too.
  'displaced',
  // The block's replacement configures the same port, but is known only after apply. It gets it after the deletion.
  'awaiting-successor',
  // The block's replacement configures the same port, and has claimed it or is free to.
  'replaced',
  // The block's configuration asks for the port.
  'configured',
] as const;
export type LeaseState = (typeof LEASE_STATES)[number];

/** What the plugin tells a sidecar of a block that has a lease. */
export type BlockEvent = 'deleted' | 'settings-unknown' | 'successor-unknown' | 'successor-ready';

export type LeaseEvent = BlockEvent | 'claim-refused' | { readonly claimedAs: LeaseState };

export function nextState(state: LeaseState, event: LeaseEvent): LeaseState {
  switch (event) {
    case 'claim-refused':
      return state === 'recorded' ? 'plan-failed' : state;
    // Under `terraform test`, one run plans a block many times.
    case 'settings-unknown':
      return state === 'configured' ? 'kept' : state;
    case 'successor-unknown':
      return 'awaiting-successor';
    case 'successor-ready':
      return 'replaced';
    case 'deleted':
      if (state === 'awaiting-successor') return 'replaced';
      return isLeaving(state) ? state : 'leaving';
    default:
      return compareFreshness(event.claimedAs, state) > 0 ? event.claimedAs : state;
  }
}

/** Above zero if `state` goes by more current settings than `other`, and below zero if by less. */
export function compareFreshness(state: LeaseState, other: LeaseState): number {
  return LEASE_STATES.indexOf(state) - LEASE_STATES.indexOf(other);
}

/** A later call of the run may still change where the lease leads. */
export function isUnsettled(state: LeaseState): boolean {
  return state === 'recorded' || state === 'kept';
}

export function isLeaving(state: LeaseState): boolean {
  return ['leaving', 'displaced', 'awaiting-successor', 'replaced'].includes(state);
}
