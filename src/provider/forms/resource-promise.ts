// A new tunnel whose target is known, and whose bastion is not, gets its port in the plan. Its outputs are then known, so
// the providers behind it can be configured.
import { leasesOfRun } from '../../control/tunnels.ts';
import { isOnlyOnBastion } from '../../legs/direct/spec.ts';
import { isUnusedReservation } from '../../model/ports/table.ts';
import { DEFAULT_CONNECT_TIMEOUT_MS } from '../../model/route.ts';
import { asKnown } from '../../model/schema.ts';
import { isAlive } from '../../system/processes/processes.ts';
import { type DescribedTunnel, configKey, newBlockId } from '../keys.ts';
import type { TunnelRequest } from '../kinds/kind.ts';
import { openConfigured } from '../open.ts';
import type { PlannedTunnel } from '../resume/private-data.ts';
import { OWN_SETTINGS } from '../secrets.ts';
import type { TunnelValues } from '../tunnel-values.ts';
import type { KnownTunnel, Planning } from './planning.ts';

/** Undefined if anything else is unknown too. */
function withoutBastion({ kind, config }: Planning): DescribedTunnel | undefined {
  const rest = Object.entries(config).filter(([name]) => !(name in OWN_SETTINGS));
  const known = asKnown(Object.fromEntries(rest)) as TunnelValues | undefined;
  return known && { request: kind.request(known), bastion: null, name: known.name };
}

/** The apply finds a chosen port again by the target. `localhost`, a socket and a SOCKS proxy are another on each bastion. */
function canBePromised({ spec, listenPort, listensOnBastion }: TunnelRequest): boolean {
  const isNamed = spec.kind === 'forward' && !isOnlyOnBastion(spec.target);
  return !listensOnBastion && (isNamed || listenPort !== null);
}

/** Reserves a port. Undefined if the outputs have to stay unknown. */
export async function promisePort(planning: Planning): Promise<PlannedTunnel | undefined> {
  const { context, call } = planning;
  const tunnel = withoutBastion(planning);
  if (!tunnel || !canBePromised(tunnel.request)) return undefined;
  const blockId = newBlockId('planned');
  const { port } = await openConfigured(
    context,
    { ...tunnel, blockId, form: 'planned', until: 'tried' },
    call,
  );
  return {
    blockId,
    key: await configKey(context, tunnel, call.signal),
    request: { ...tunnel.request, listenPort: port },
    isNew: true,
    portWaitMs: DEFAULT_CONNECT_TIMEOUT_MS,
  };
}

/** For the plan that the apply makes again: the key under which the first plan has reserved this tunnel's port, if it did. */
export async function promisedKey(planning: Planning, known: KnownTunnel): Promise<string | undefined> {
  const { context, call } = planning;
  const tunnel = withoutBastion(planning);
  if (!tunnel) return undefined;
  const key = await configKey(context, tunnel, call.signal);
  const plan = await context.savedPlan();
  if (plan && !plan.problem) {
    const has = (one: string): boolean =>
      plan.changes.some(({ planned }) => planned?.isNew && planned.key === one);
    return has(key) && !has(known.key) ? key : undefined;
  }
  const planned = await leasesOfRun(
    await context.owner(),
    ({ lease }) => lease.form === 'planned' && [key, known.key].includes(lease.key),
  );
  // While the plugin that reserved a port runs, it is still the first plan.
  const isPromised = planned.some(
    (held) => isUnusedReservation(held) && held.lease.key === key && !isAlive(held.lease.plugin.pid),
  );
  return isPromised && !planned.some(({ lease }) => lease.key === known.key) ? key : undefined;
}
