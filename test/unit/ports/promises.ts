// What the model checks after every step. It goes by its own account of which address each block has given its
// dependents, and never by the leases.
import type { Machine } from './machine.ts';

export type Fault = 'crossed' | 'stranger admitted' | 'port moved' | 'dead port' | 'needless refusal';

export class Violation extends Error {
  readonly fault: Fault;

  constructor(fault: Fault, detail: string) {
    super(`${fault}: ${detail}`);
    this.fault = fault;
  }
}

const destinationOf = ({ way, spec }) => `${way.site}/${spec.target.host}`;
const clientOf = (...runs) => ({ isThisUserOrRoot: true, runs: runs.map(({ owner }) => owner) });

/** Aliases that differ only in a secret. One whose plugin starts late looks like the other with a renewed secret. */
export function hasTwins({ asked }): boolean {
  const areTwins = (one, other) =>
    one.slot !== other.slot && one.way.digest === other.way.digest && one.way.name !== other.way.name;
  return asked.some((one) => one.way.hostname === 'gateway' && asked.some((other) => areTwins(one, other)));
}

/** The leases that a dependent of the run reaches at an address that it was given. */
function reachedBy(machine: Machine, run, { port, site }) {
  return site ? machine.listenersAt(site, port) : [machine.carrierFor(clientOf(run), port)].filter(Boolean);
}

/**
 * A connection goes through the tunnel of the run that its client belongs to, on that run's own login, or nowhere.
 * Returns how many of the given addresses lead somewhere.
 */
export function checkEveryClient(machine: Machine, runs): number {
  let served = 0;
  for (const run of runs) {
    for (const given of run.given) {
      const reached = reachedBy(machine, run, given);
      served += Math.min(1, reached.length);
      // A terminal beside the run may use its addresses too.
      const beside = given.site ? undefined : machine.carrierFor(clientOf(), given.port);
      // A port on a bastion is free for anyone once its login has let go of it.
      const wrong = [...reached, beside].find((held) => held && !given.meant.has(destinationOf(held)));
      if (wrong && !(given.site && (run.wasHit || hasTwins(run))))
        throw new Violation(
          'crossed',
          `${given.port} of run ${run.owner.pid} is for ${[...given.meant]}, and leads to ${destinationOf(wrong)}`,
        );
    }
  }
  if (!machine.findsCallers) return served;
  for (const port of new Set(machine.leases.map(({ listenAddress }) => listenAddress.port))) {
    if (machine.carrierFor({ isThisUserOrRoot: false, runs: [] }, port))
      throw new Violation('stranger admitted', String(port));
    // A dependent may have kept any address from an earlier run.
    for (const run of runs) {
      const carrier = machine.carrierFor(clientOf(run), port);
      if (
        carrier &&
        (carrier.lease.owner.pid !== run.owner.pid ||
          !run.asked.some(({ way }) => way.name === carrier.way.name))
      )
        throw new Violation(
          'crossed',
          `a client of run ${run.owner.pid} gets ${carrier.way.name} of another run on ${port}`,
        );
    }
  }
  return served;
}

const isSameTunnel = (one, other) =>
  one.target === other.target && one.way.name === other.way.name && !one.isReserved;

/** Leading nowhere would keep the rule too. So a refusal needs a reason: another tunnel that it cannot be told from. */
export function checkRefusal(machine: Machine, runs, run, asked): void {
  if (asked.isReserved || runs.some(({ wasHit }) => wasHit)) return;
  const rivals = machine.findsCallers && !asked.isReverse ? [run] : runs;
  const onPort = rivals.flatMap((one) => one.asked).filter(({ port }) => port === asked.port);
  if (onPort.every((one) => isSameTunnel(one, asked)))
    throw new Violation('needless refusal', String(asked.port));
}

/** After an apply that went well, a port that its run had for one block leads somewhere, whatever other runs ask. */
export function checkEnd(machine: Machine, run): void {
  if (run.wasHit || !machine.findsCallers) return;
  for (const given of run.given) {
    const asked = run.asked.filter(
      ({ port, isReverse }) => port === given.port && isReverse === Boolean(given.site),
    );
    const isOneBlock = asked.every(
      ({ slot, target, way }) =>
        slot === asked[0].slot &&
        target === asked[0].target &&
        way.digest === asked[0].way.digest &&
        way.site === asked[0].way.site,
    );
    const isOneTunnel = asked.every((one) => isSameTunnel(one, asked[0]));
    if ((isOneBlock || isOneTunnel) && reachedBy(machine, run, given).length === 0)
      throw new Violation('dead port', `${given.port} of run ${run.owner.pid}`);
  }
}
