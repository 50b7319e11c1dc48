import { PORT_RANGES, portChoices, type PortRange } from '../port-choice.ts';
import { type Claim, judge, type RuleName, type Verdict } from './rules.ts';
import { isSameRun, type Row, type Table } from './table.ts';

export interface Choice {
  readonly port: number;
  /** Granted, or `prove`, after which the choice is made again. */
  readonly verdict: Verdict;
  /** Set if this run has newly chosen another port than the first choice. */
  readonly missed?: { readonly port: number; readonly heldBy?: Row };
}

/** A chooser needs no port in particular, so it takes only one on which nothing is in doubt. */
const HARMLESS: readonly RuleName[] = [
  'block-has-newer-lease',
  'same-block',
  'same-destination',
  'login-would-tell',
  'nobody-has-the-address-yet',
];

export function rangeOf({ lease }: Pick<Row, 'lease'>): PortRange {
  return lease.form === 'command' ? PORT_RANGES.command : PORT_RANGES.terraform;
}

/**
 * Picks a port for a claim, whose own port is ignored: the one that the run chose for it before, else the first
 * from `portKey` on that is free or leads to the same destination. Undefined if there is none.
 */
export function choosePort(
  claim: Claim,
  portKey: string,
  table: Table,
  isUnavailable: (port: number) => boolean,
): Choice | undefined {
  const rulingsAt = (port: number, rows = table): Verdict =>
    judge({ ...claim, place: { ...claim.place, port } }, rows);
  const objection = ({ rulings }: Verdict): Row | undefined =>
    rulings.find(({ rule }) => !HARMLESS.includes(rule))?.other;
  const isEqual = ({ lease }: Row): boolean => lease.key === claim.lease.key;

  // The apply plans a new resource again, with no memory of the port that the plan has shown.
  const isOfRun = (row: Row): boolean => isSameRun(row, claim);
  const earlier = table
    .filter((row) => isEqual(row) && row.lease.portWasChosen && isOfRun(row))
    .sort((one, other) => Number(other.sidecar === claim.sidecar) - Number(one.sidecar === claim.sidecar));
  for (const port of new Set(earlier.map(({ place }) => place.port))) {
    // The run has that port already, so what other runs have asked of it since changes nothing.
    const verdict = rulingsAt(port, table.filter(isOfRun));
    if (!objection(verdict) && !isUnavailable(port)) return { port, verdict };
  }

  let missed: Choice['missed'];
  for (const port of portChoices(portKey, rangeOf(claim))) {
    const verdict = rulingsAt(port);
    // Beyond the first choice, a tunnel with another `name` is left to itself.
    const namesake = missed && verdict.rulings.find(({ other }) => !isEqual(other))?.other;
    const heldBy = objection(verdict) ?? namesake;
    if (!heldBy && !isUnavailable(port)) return { port, verdict, missed };
    missed ??= { port, heldBy };
  }
  return undefined;
}
