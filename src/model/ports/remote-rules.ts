// Who gets a port on a bastion. It belongs to one login, so it is never shared between sidecars, and never disputed.
import { isUnsettled } from './lease-state.ts';
import { COMMON_RULES, mayRenew, type Rule } from './rule.ts';
import { isSameRun, isSameTunnel, isSucceededBy } from './table.ts';

/** For each other lease on the port, the first rule that applies speaks. */
export const REMOTE_RULES = [
  {
    // Its login serves to the end, whatever secrets the apply brings.
    name: 'block-is-leaving-already',
    outcome: 'keep',
    applies: ({ claim, other, own }) =>
      other === own &&
      own.health === 'running' &&
      claim.lease.state === 'leaving' &&
      own.lease.state === 'leaving',
  },
  ...COMMON_RULES,
  {
    name: 'successor-has-the-port',
    outcome: 'keep',
    applies: ({ claim, other }) => isSucceededBy(claim, other) && other.health !== 'gone',
  },
  {
    name: 'port-passes-on',
    outcome: 'replace',
    applies: ({ claim, other, leases }) =>
      isSucceededBy(other, claim) ||
      isSameTunnel(claim, other) ||
      leases.some((planned) => mayRenew(claim, planned) && isSameTunnel(planned, other)),
  },
  {
    // Two routes under one name may end at two bastions. If they end at one, it refuses the second.
    name: 'bastion-decides',
    outcome: 'share',
    applies: ({ claim, other }) => claim.sidecar !== other.sidecar,
  },
  { name: 'another-run', outcome: 'wait', applies: ({ claim, other }) => !isSameRun(claim, other) },
  {
    name: 'state-not-planned-yet',
    outcome: 'keep',
    applies: ({ claim }) => claim.lease.state === 'recorded',
  },
  {
    name: 'equal-blocks-change-together',
    outcome: 'replace',
    applies: ({ other, own }) => own !== undefined && isUnsettled(other.lease.state),
  },
  { name: 'two-blocks', outcome: 'refuse', applies: () => true },
] as const satisfies readonly Rule[];
