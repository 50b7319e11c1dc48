// The rule that safety rests on, whichever leases were granted:
// a connection goes through the tunnel of the run that its client belongs to, on that run's own login, or nowhere.
import { isSameOwner, type Owner } from '../lease.ts';
import { isUnsettled } from './lease-state.ts';
import {
  type HeldLease,
  isConfirmedBySavedPlan,
  isSameTunnel,
  isSucceededBy,
  isUnusedReservation,
  type Table,
} from './table.ts';

/** Who is at the other end of a connection. */
export interface Client {
  /** False also if the system does not say, as for a client on another machine. */
  readonly isThisUserOrRoot: boolean;
  /** The runs that it descends from, nearest first, whether or not they have a lease on the port. */
  readonly runs: readonly Owner[];
}

export type RefusalReason = 'other-user' | 'outside-run' | 'other-run' | 'several-tunnels';

export type Routing =
  | { readonly way: 'tunnel'; readonly carrier: HeldLease }
  | { readonly way: 'refused'; readonly reason: RefusalReason }
  /** The run's own leases expect different things of the port. */
  | {
      readonly way: 'disputed';
      readonly between: readonly [HeldLease, HeldLease];
      readonly mayBeSettled: boolean;
    }
  | { readonly way: 'reserved'; readonly routeMayArrive: boolean }
  | { readonly way: 'sidecar-lost' };

/** Where a client's connection goes, given the port's leases. The first step that fits decides. */
export function routingFor(client: Client, leases: Table): Routing {
  const admitsUser = ({ lease }: HeldLease): boolean => client.isThisUserOrRoot || lease.access === 'machine';
  const admitsOutsider = (held: HeldLease): boolean => admitsUser(held) && held.lease.access !== 'run';
  const refused = (reason: RefusalReason): Routing => ({ way: 'refused', reason });
  if (!leases.some(admitsUser)) return refused('other-user');

  for (const run of client.runs) {
    const own = leases.filter(({ lease }) => isSameOwner(lease.owner, run));
    if (own.length > 0) return own.some(admitsUser) ? agreedWay(own) : refused('other-user');
  }
  if (!leases.some(admitsOutsider)) return refused('outside-run');

  const ofOpen = leases.filter(
    (held) => (held.lease.form === 'open' || held.lease.owner.isDebugPlugin) && admitsOutsider(held),
  );
  if (ofOpen.length > 0) return agreedWay(ofOpen);
  // Its own run has no such port, so it holds an old address.
  if (client.runs.length > 0) return refused('other-run');

  const [first] = leases;
  const isOneRun = leases.every(({ lease }) => first && isSameOwner(lease.owner, first.lease.owner));
  const isOneTunnel = leases.every((held) => first && isSameTunnel(held, first));
  return isOneRun || isOneTunnel ? agreedWay(leases) : refused('several-tunnels');
}

/** The tunnel that all these leases agree on, or none. */
function agreedWay(leases: Table): Routing {
  const binding = leases.filter(
    (held) =>
      !isUnusedReservation(held) &&
      !leases.some(
        (other) =>
          isSucceededBy(held, other) || (!other.isReservation && isConfirmedBySavedPlan(held, other)),
      ),
  );
  // The newest lease has the freshest credentials.
  const routed = binding
    .filter(({ isReservation }) => !isReservation)
    .sort((one, other) => other.since - one.since);
  const [newest] = routed;
  if (!newest) {
    // The apply of a saved plan may start a dependent just before it passes on the provider block.
    const routeMayArrive = binding.some(
      ({ lease }) => lease.owner.command?.planFile !== undefined && !lease.routeNeverArrives,
    );
    return { way: 'reserved', routeMayArrive };
  }
  // A renewal vouches for the other leases of its sidecar.
  const ofNewest = routed.filter((held) => held === newest || (held.renews && isSameTunnel(held, newest)));
  const rival = binding.find((other) => !ofNewest.some((held) => isSameTunnel(held, other)));
  if (rival) {
    const mayBeSettled = binding.some(
      ({ lease, isReservation }) => isReservation || isUnsettled(lease.state) || lease.form === 'planned',
    );
    return { way: 'disputed', between: [newest, rival], mayBeSettled };
  }
  return newest.health === 'running' ? { way: 'tunnel', carrier: newest } : { way: 'sidecar-lost' };
}
