import { isCommand } from '../lease.ts';
import { PORT_RANGES, portChoices, type PortRange } from '../port-choice.ts';
import { judge, type RuleName, type Verdict } from './judge.ts';
import type { Claim } from './rule.ts';
import { type HeldLease, isSameRun, type Table } from './table.ts';

export interface PortChoice {
  readonly port: number;
  readonly verdict: Verdict;
  /** Set if this run has newly chosen another port than the first choice. */
  readonly missed?: { readonly port: number; readonly heldBy?: HeldLease };
}

/** A chooser needs no port in particular, so it takes only one on which nothing is in doubt. */
const HARMLESS: readonly RuleName[] = [
  'block-has-fresher-lease',
  'same-block',
  'same-tunnel',
  'unused-reservation',
];

export function rangeOf({ lease }: Pick<HeldLease, 'lease'>): PortRange {
  return isCommand(lease) ? PORT_RANGES.command : PORT_RANGES.terraform;
}

/**
 * Picks a port for a claim, whose own port is ignored: the one that the run chose for it before, else the first
 * from `portSeed` on that it can have. Undefined if there is none.
 */
export function choosePort(
  claim: Claim,
  portSeed: string,
  table: Table,
  isUnavailable: (port: number) => boolean,
): PortChoice | undefined {
  const verdictAt = (port: number, leases: Table): Verdict =>
    judge({ ...claim, listenAddress: { ...claim.listenAddress, port } }, leases);
  const objection = ({ rulings }: Verdict, ...alsoHarmless: RuleName[]): HeldLease | undefined =>
    rulings.find(({ rule }) => !HARMLESS.includes(rule) && !alsoHarmless.includes(rule))?.other;
  const isEqual = ({ lease }: HeldLease): boolean => lease.key === claim.lease.key;

  // The apply plans a new resource again, with no memory of the port that the plan has shown.
  const isOfRun = (held: HeldLease): boolean => isSameRun(held, claim);
  const likeness = ({ lease, sidecar }: HeldLease): number =>
    2 * Number(lease.form === claim.lease.form) + Number(sidecar === claim.sidecar);
  const earlier = table
    .filter((held) => isEqual(held) && held.lease.portSource === 'chosen' && isOfRun(held))
    .sort((one, other) => likeness(other) - likeness(one));
  for (const port of new Set(earlier.map(({ listenAddress }) => listenAddress.port))) {
    // The run has that port already, so what other runs have asked of it since changes nothing.
    const verdict = verdictAt(port, table.filter(isOfRun));
    if (
      !objection(verdict, 'secrets-may-be-renewed', 'port-passes-on', 'bastion-decides') &&
      !isUnavailable(port)
    )
      return { port, verdict };
  }

  // A run's dependents may have kept its first choice. Nothing keeps a command's, whose clients may be anywhere.
  const besideOtherRuns: RuleName[] = isCommand(claim.lease) ? [] : ['each-run-has-its-own-tunnel'];
  let missed: PortChoice['missed'];
  for (const port of portChoices(portSeed, rangeOf(claim))) {
    const verdict = verdictAt(port, table);
    // Beyond the first choice, a tunnel with another `name` is left to itself.
    const namesake = missed && verdict.rulings.find(({ other }) => isOfRun(other) && !isEqual(other))?.other;
    const heldBy = objection(verdict, ...besideOtherRuns) ?? namesake;
    if (!heldBy && !isUnavailable(port)) return { port, verdict, missed };
    missed ??= { port, heldBy };
  }
  return undefined;
}
