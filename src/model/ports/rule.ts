// What a rule about ports is made of, and the rules that hold on this machine and on a bastion alike.
import {
  hasSameTarget,
  type HeldLease,
  isSameBlock,
  isSameRun,
  isSameTunnel,
  outranks,
  type Table,
} from './table.ts';

/** What a block says of its claim beyond the lease itself. */
export interface ClaimTerms {
  /** The configuration sets no port, so the plan can give up the recorded one. */
  readonly mayMove?: boolean;
  /** It brings a provider block's secrets to a saved plan's tunnel, with no proof that the block is its own. */
  readonly suppliesSecrets?: boolean;
  /** In the apply of a new resource: the id of the lease that its plan took just before. */
  readonly plannedAs?: string;
  /** A sidecar of the same route that has ended. The run's leases there are being opened again, one by one. */
  readonly reopens?: string;
}

/** The lease that a block asks for, and what else bears on it. */
export interface Claim extends HeldLease, ClaimTerms {
  /** This system tells who is at the other end of a connection. */
  readonly findsCallers: boolean;
  readonly hasPluginEnded: (pid: number) => boolean;
}

/** What a rule makes of one other lease on the port. The earliest in this list decides the claim. */
export const OUTCOMES = [
  // The claim adds nothing to what is there.
  'keep',
  'refuse',
  // Refused for now: the holder will let go.
  'wait',
  // Granted, but the port leads nowhere for the run until its leases agree.
  'dispute',
  // Granted, and the other lease ends.
  'replace',
  'share',
] as const;
export type RuleOutcome = (typeof OUTCOMES)[number];

export interface LeasePair {
  readonly claim: Claim;
  readonly other: HeldLease;
  /** All leases on the port. */
  readonly leases: Table;
  /** The lease that the claim's block already has on the port. */
  readonly own: HeldLease | undefined;
}

export interface Rule {
  readonly name: string;
  readonly outcome: RuleOutcome;
  applies(pair: LeasePair): boolean;
}

/**
 * Whether `planned` may be the claim's own lease from the plan, before an ephemeral value gave the provider block new
 * secrets. It may also be that of an alias whose plugin ran earlier, so this alone never lets a connection through.
 */
export function mayRenew(claim: Claim, planned: HeldLease): boolean {
  const [now, then] = [claim.lease, planned.lease];
  return (
    then.form === 'planned' &&
    now.key === then.key &&
    now.settingsDigest !== undefined &&
    now.settingsDigest === then.settingsDigest &&
    planned.since < now.plugin.startedAt &&
    isSameRun(claim, planned) &&
    hasSameTarget(claim, planned) &&
    claim.hasPluginEnded(then.plugin.pid)
  );
}

export const COMMON_RULES = [
  {
    name: 'block-has-fresher-lease',
    outcome: 'keep',
    applies: ({ claim, other }) => isSameBlock(claim, other) && outranks(other, claim),
  },
  {
    name: 'aliases-offer-different-secrets',
    outcome: 'refuse',
    applies: ({ claim, other }) =>
      claim.suppliesSecrets === true &&
      isSameRun(claim, other) &&
      claim.lease.blockId === other.lease.blockId &&
      claim.sidecar !== other.sidecar &&
      !other.isReservation &&
      other.health !== 'gone',
  },
  { name: 'same-block', outcome: 'replace', applies: ({ claim, other }) => isSameBlock(claim, other) },
  {
    name: 'same-tunnel',
    outcome: 'share',
    applies: ({ claim, other }) =>
      isSameTunnel(claim, other) &&
      (claim.listenAddress.onBastion === undefined || claim.sidecar === other.sidecar),
  },
] as const satisfies readonly Rule[];
