// Turns a claim into what its sidecar is to do.
import { nextState } from './lease-state.ts';
import { LOCAL_RULES } from './local-rules.ts';
import { REMOTE_RULES } from './remote-rules.ts';
import { type Claim, mayRenew, type RuleOutcome, OUTCOMES } from './rule.ts';
import {
  type GrantedLease,
  hasSameTarget,
  type HeldLease,
  isSameBlock,
  isSameRun,
  leasesAt,
  type Table,
} from './table.ts';

type KnownRule = (typeof LOCAL_RULES)[number] | (typeof REMOTE_RULES)[number];
export type RuleName = KnownRule['name'];

export interface Ruling {
  readonly rule: RuleName;
  readonly outcome: RuleOutcome;
  readonly other: HeldLease;
}

export interface Verdict {
  /** One for each lease on the port, the strictest first. */
  readonly rulings: readonly Ruling[];
  /** The lease that the claim's block already has on the port. */
  readonly own?: HeldLease;
  /** Absent if the first ruling is `keep`, `refuse` or `wait`. */
  readonly grant?: { readonly lease: Omit<GrantedLease, 'id'>; readonly ends: Table };
}

/**
 * A new resource is planned twice, with no memory of the first time, so its creation ends two planned leases. Any
 * others belong to equal resources that are yet to be created.
 */
function plannedLeasesOf(claim: Claim, leases: Table): HeldLease[] {
  if (claim.plannedAs === undefined) return [];
  const { portSource } = leases.find(({ lease }) => lease.blockId === claim.plannedAs)?.lease ?? claim.lease;
  const isAlike = ({ lease }: HeldLease): boolean =>
    lease.form === 'planned' && lease.key === claim.lease.key && lease.portSource === portSource;
  const planned = leases.filter((held) => isAlike(held) && isSameRun(held, claim));
  const isElsewhere = ({ sidecar }: HeldLease): number => Number(sidecar !== claim.sidecar);
  const [first] = planned
    .filter(({ lease }) => lease.blockId !== claim.plannedAs)
    .sort((one, other) => isElsewhere(one) - isElsewhere(other) || one.since - other.since);
  return planned.filter((held) => held === first || held.lease.blockId === claim.plannedAs);
}

/** A block that has a lease goes on from it. Terraform creates a resource only on the port that it planned. */
function continuing(claim: Claim, own: HeldLease | undefined, planned: Table): Claim {
  const predecessors = claim.lease.predecessors ?? own?.lease.predecessors;
  const earlier = own && hasSameTarget(claim, own) ? own : undefined;
  const state = earlier
    ? nextState(earlier.lease.state, { claimedAs: claim.lease.state })
    : claim.lease.state;
  const wasPlanned =
    earlier?.lease.state === 'configured' && earlier.lease.settingsDigest === claim.lease.settingsDigest;
  const renewed = wasPlanned ? earlier : planned.find((held) => mayRenew(claim, held));
  const renews = renewed?.renews ?? (renewed?.sidecar === claim.sidecar ? undefined : renewed?.sidecar);
  // An equal resource that is planned again later has to find the port that the run chose.
  const { portSource } = planned[0]?.lease ?? claim.lease;
  return { ...claim, lease: { ...claim.lease, state, predecessors, portSource }, renews };
}

/** `rules` is for tests, which show what goes wrong without one of them. */
export function judge(
  asked: Claim,
  table: Table,
  rules: readonly KnownRule[] = asked.listenAddress.onBastion === undefined ? LOCAL_RULES : REMOTE_RULES,
): Verdict {
  const current = table.filter((held) => held.sidecar !== asked.reopens || !isSameRun(held, asked));
  const leases = leasesAt(current, asked.listenAddress);
  const own = leases.find((held) => isSameBlock(asked, held));
  const planned = plannedLeasesOf(asked, leases);
  const claim = continuing(asked, own, planned);
  const rulings = leases
    .flatMap((other): Ruling[] => {
      const rule = rules.find((one) =>
        one.applies({ claim: other === own ? asked : claim, other, leases, own }),
      );
      return rule ? [{ rule: rule.name, outcome: rule.outcome, other }] : [];
    })
    .sort((one, other) => OUTCOMES.indexOf(one.outcome) - OUTCOMES.indexOf(other.outcome));
  if (rulings[0] && ['keep', 'refuse', 'wait'].includes(rulings[0].outcome)) return { rulings, own };

  const replaced = rulings.filter(({ outcome }) => outcome === 'replace').map(({ other }) => other);
  const { lease, listenAddress, spec, isReservation, since, renews } = claim;
  return {
    rulings,
    own,
    grant: {
      lease: { lease, listenAddress, spec, isReservation, since, renews },
      ends: [...replaced, ...planned],
    },
  };
}
