// The plan of a resource that is in the state: whether it keeps its port.
import { isDeepStrictEqual } from 'node:util';
import { leasesOfRun, PortRefused } from '../../control/tunnels.ts';
import { isOnlyOnBastion } from '../../legs/direct/spec.ts';
import { UNKNOWN } from '../../model/schema.ts';
import { ScopedError } from '../diagnostics.ts';
import { outdatedHopsOf } from '../host-keys.ts';
import { configKey } from '../keys.ts';
import { tellOfBlock } from '../leases.ts';
import type { PrivateData } from '../resume/private-data.ts';
import { withLentSecrets, withoutSecrets } from '../secrets.ts';
import { ownSettings, type TunnelValues } from '../tunnel-values.ts';
import type { KnownTunnel, Plan, Planning } from './planning.ts';
import {
  configuredPortOf,
  resolveKnownTunnel,
  openAsPlanned,
  type OpenedInPlan,
  planOf,
  unsettledPortOf,
} from './resource-plan.ts';
import { type FromState, openRecorded, usableBastion } from './resource-state.ts';

interface Updating extends Planning {
  readonly prior: TunnelValues;
  readonly id: string;
  /** Null if the state has the tunnel disabled. */
  readonly recordedPort: number | null;
  readonly predecessors: readonly string[] | undefined;
  /** Opens the tunnel that the state describes. */
  openOld(how: Pick<FromState, 'state' | 'until' | 'strict'>): Promise<void>;
}

/** `localhost` and a socket are another target on another bastion. A name is taken to be the same from any. */
async function hasNewTarget({ context, kind, prior, call }: Updating, tunnel: KnownTunnel): Promise<boolean> {
  const { spec } = tunnel.request;
  if (spec.kind === 'socks') return false;
  if (!isDeepStrictEqual(spec, kind.request(prior).spec)) return true;
  if (spec.kind !== 'forward' || !isOnlyOnBastion(spec.target)) return false;
  const bastion = await usableBastion(context, kind, withoutSecrets(prior), undefined, call.signal);
  return bastion !== null && (await configKey(context, { ...tunnel, bastion }, call.signal)) !== tunnel.key;
}

/** The run's plan has shown the recorded port while the settings were unknown, so its apply cannot show another. */
async function wasKept({ context, id, recordedPort }: Updating): Promise<boolean> {
  const leases = await leasesOfRun(await context.owner(), ({ lease }) => lease.blockId === id);
  return leases.some(
    ({ lease, listenAddress }) => lease.state === 'kept' && listenAddress.port === recordedPort,
  );
}

/** The apply plans again, and has to arrive where the plan did, which may not have known the new target. */
async function leavesRecordedPort(
  updating: Updating,
  tunnel: KnownTunnel,
): Promise<'leaving' | 'displaced' | undefined> {
  const { context, id } = updating;
  const isNewTarget = await hasNewTarget(updating, tunnel);
  const saved = await context.savedPlan();
  if (saved && !saved.problem) {
    if (!saved.changes.some(({ releasesId }) => releasesId === id)) return undefined;
    return isNewTarget ? 'leaving' : 'displaced';
  }
  return isNewTarget && !(await wasKept(updating)) ? 'leaving' : undefined;
}

/** The state has the port for another block too, whose tunnel is not, or no longer, the same. */
function mustMove(error: unknown, { kind, config, prior }: Updating): boolean {
  const rule =
    error instanceof ScopedError && error.cause instanceof PortRefused ? error.cause.rule : undefined;
  const hasNewRoute = !isDeepStrictEqual(ownSettings(kind, config), ownSettings(kind, prior));
  return rule === 'recorded-for-two-tunnels' || (rule === 'two-blocks' && hasNewRoute);
}

async function openOnNewPort(updating: Updating, tunnel: KnownTunnel): Promise<OpenedInPlan> {
  const { context, id, recordedPort } = updating;
  const shown = (await context.savedPlan())?.changes.find(({ planned }) => planned?.blockId === id)?.planned;
  const avoid = recordedPort === null ? [] : [recordedPort];
  return openAsPlanned(updating, tunnel, {
    blockId: id,
    form: 'planned',
    port: shown?.request.listenPort ?? null,
    avoid,
  });
}

async function openUpdated(updating: Updating, tunnel: KnownTunnel): Promise<OpenedInPlan> {
  const { id, recordedPort, predecessors } = updating;
  const use = { blockId: id, form: 'resource', port: recordedPort, predecessors } as const;
  if (tunnel.request.listenPort !== null) return openAsPlanned(updating, tunnel, use);
  if (recordedPort === null) return openOnNewPort(updating, tunnel);

  let state = await leavesRecordedPort(updating, tunnel);
  if (!state) {
    const mayMove = !(await updating.context.savedPlan());
    try {
      return await openAsPlanned(updating, tunnel, { ...use, keepsRecordedPort: true, mayMove });
    } catch (error) {
      if (!mayMove || !mustMove(error, updating) || (await wasKept(updating))) throw error;
      state = 'displaced';
    }
  }
  // Dependents that kept the address are replaced or destroyed through the old port.
  await updating.openOld({ state, until: 'listening' });
  return openOnNewPort(updating, tunnel);
}

async function findOutdatedHops(
  { context, kind, config, call }: Planning,
  prior: TunnelValues,
  record: PrivateData['record'],
): Promise<string[] | undefined> {
  if (context.bastionOf(kind, config)) return undefined;
  const bastion = await usableBastion(
    context,
    kind,
    withoutSecrets(prior),
    record && { ...record, omitted: [] },
    call.signal,
  );
  const written = ownSettings(kind, config) ?? context.configured?.settings ?? {};
  return bastion ? outdatedHopsOf(await context.route(bastion, call.signal), written) : undefined;
}

export async function planUpdate(
  planning: Planning,
  state: TunnelValues,
  { record, predecessors, hostKeys: keys }: PrivateData,
): Promise<Plan> {
  const { context, kind, config, call } = planning;
  const [before, after] = [state, config].map((values) => ownSettings(kind, withoutSecrets(values)));
  const prior = withLentSecrets(state, config, isDeepStrictEqual(before, after));
  const { id, name, enabled } = prior;
  if (id === null) throw new Error('The state has a tunnel with no id.');
  const old = enabled === false ? undefined : kind.request(prior);
  const recordedPort = old?.listenPort ?? null;
  const configuredPort = configuredPortOf(config);
  const pinnedId = recordedPort !== null && configuredPort === recordedPort ? id : undefined;
  const outdatedHops = await findOutdatedHops(planning, prior, record);
  const openOld: Updating['openOld'] = async (how) => {
    const bastion = await usableBastion(context, kind, prior, record, call.signal);
    const keyMemory = { keys, outdated: outdatedHops };
    await openRecorded(context, kind, prior, { ...how, bastion, predecessors, keyMemory }, call);
  };

  // Dependents that are replaced still use the old port.
  const moves = typeof configuredPort === 'number' ? configuredPort !== recordedPort : config.name !== name;
  if (old?.listensOnBastion) {
    // The refresh left this to the plan.
    if (config.enabled !== false)
      await openOld({ state: moves ? 'leaving' : 'recorded', until: 'listening' });
  } else if (old && (moves || config.enabled === false))
    await openOld({ state: 'leaving', until: 'listening' });
  else if (old && config.name !== name) await openOld({ state: 'kept', until: 'listening', strict: true });

  if (config.name !== name)
    return {
      ...planOf(planning, UNKNOWN, UNKNOWN, { releasesId: id, pinnedId, outdatedHops }),
      replaceFor: ['name'],
    };
  if (config.enabled === false) return planOf(planning, null, id, { record });

  const tunnel = await resolveKnownTunnel(planning);
  if (tunnel) {
    const { port, privateData } = await openUpdated(
      { ...planning, prior, id, recordedPort, predecessors, openOld },
      tunnel,
    );
    return planOf(planning, port, id, {
      ...privateData,
      pinnedId,
      releasesId: port === recordedPort ? undefined : id,
    });
  }

  // Until the apply the old tunnel serves, so its address stays known and the port must really be ours.
  const keepsPort =
    recordedPort !== null && config.enabled !== UNKNOWN && (configuredPort ?? recordedPort) === recordedPort;
  await openOld({ state: keepsPort ? 'kept' : 'recorded', until: 'tried', strict: keepsPort });
  if (keepsPort) await tellOfBlock(context, 'mark', { blockId: id, event: 'settings-unknown' }, call);
  // With only the provider block unknown there would be no change, and so no apply to move the tunnel.
  return planOf(
    planning,
    keepsPort ? recordedPort : UNKNOWN,
    context.bastionOf(kind, config) ? id : UNKNOWN,
    {
      record,
      pinnedId,
      outdatedHops,
      unsettledPort: unsettledPortOf(planning, recordedPort),
    },
  );
}
