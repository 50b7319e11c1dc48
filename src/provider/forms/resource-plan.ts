import { keysWhere } from '../../model/host-keys.ts';
import type { BlockEvent } from '../../model/ports/lease-state.ts';
import { problemOf } from '../../model/problem.ts';
import { asKnown, type Attributes, type Draft, UNKNOWN } from '../../model/schema.ts';
import { diagnosticOf } from '../diagnostics.ts';
import { checkReplacement, keysAfterLogin } from '../host-keys.ts';
import { configKey, newBlockId } from '../keys.ts';
import type { PortOutcome } from '../kinds/kind.ts';
import { tellOfBlock } from '../leases.ts';
import { type ConfiguredTunnel, openConfigured } from '../open.ts';
import { machineNoteOf, notesOn } from '../resume/notes.ts';
import { encodePrivateData, type PrivateData } from '../resume/private-data.ts';
import { recordFor } from '../resume/record.ts';
import { portInSavedPlan } from '../saved-plan/resume.ts';
import { warnIfUnresumable } from '../saved-plan/warnings.ts';
import { type TunnelDraft, withOutputs } from '../tunnel-values.ts';
import type { KnownTunnel, Plan, Planning } from './planning.ts';
import { promisedKey, promisePort } from './resource-promise.ts';

/** Undefined while anything is unknown, or while a file is missing that the apply may write. */
export async function resolveKnownTunnel({
  context,
  kind,
  config,
  call,
}: Planning): Promise<KnownTunnel | undefined> {
  const known = asKnown(config);
  const bastion = context.bastionOf(kind, config);
  if (!known || !bastion) return undefined;
  const problem = await context.route(bastion, call.signal).then(() => undefined, problemOf);
  if (problem?.transient) {
    call.report(diagnosticOf('warning', problem, bastion));
    return undefined;
  }
  const tunnel = { request: kind.request(known), bastion, name: known.name };
  return { ...tunnel, key: await configKey(context, tunnel, call.signal) };
}

export interface PlannedUse extends Pick<
  ConfiguredTunnel,
  'blockId' | 'keepsRecordedPort' | 'mayMove' | 'avoid' | 'predecessors'
> {
  readonly form: 'planned' | 'resource';
  /** For a configuration that sets none. Null lets the sidecar choose. */
  readonly port: number | null;
}

export interface OpenedInPlan {
  readonly port: number;
  readonly privateData: PrivateData;
}

/** Opens the tunnel as configured, since dependents refresh and read through it while Terraform plans. */
export async function openAsPlanned(
  { context, call, hostKeys = {}, renewedHops: renewed }: Planning,
  tunnel: KnownTunnel,
  use: PlannedUse,
): Promise<OpenedInPlan> {
  const { bastion, key } = tunnel;
  const request = { ...tunnel.request, listenPort: tunnel.request.listenPort ?? use.port };
  const keys = keysWhere(hostKeys, (name) => !renewed?.includes(name));
  // The apply of a saved plan checks the target in its next call.
  const checkTarget = request.checkTarget && !(await context.savedPlan());
  const opening = {
    ...tunnel,
    ...use,
    request: { ...request, checkTarget },
    keyMemory: { keys, renewed },
    until: 'tried',
  } as const;
  const { port, seenKeys = {} } = await openConfigured(context, opening, call);
  const route = await context.route(bastion, call.signal);
  const notes = await notesOn(context, bastion, keysAfterLogin(keys, seenKeys, route), call.signal);
  await warnIfUnresumable(context, notes.record, call);
  const planned = {
    blockId: use.blockId,
    key,
    request: { ...request, listenPort: port },
    isNew: use.form === 'planned',
    portWaitMs: route.connectTimeoutMs,
  };
  const sawKeys = Object.keys(seenKeys).length > 0;
  return { port, privateData: { ...notes, planned, sawKeys, renewedHops: renewed } };
}

export function planOf(
  { context, kind, config, hostKeys }: Planning,
  port: PortOutcome,
  id: TunnelDraft['id'],
  privateData: PrivateData,
): Plan {
  return {
    values: withOutputs(kind, config, port, id),
    private: encodePrivateData({ hostKeys, ...privateData, machine: machineNoteOf(context) }),
  };
}

/** The port that the configuration sets, on whichever side the tunnel listens. */
export function configuredPortOf(config: TunnelDraft): unknown {
  const { local_port: local, remote_port: remote } = config as Draft<Attributes>;
  return local ?? remote ?? null;
}

export function unsettledPortOf({ config }: Planning, keptPort: number | null): PrivateData['unsettledPort'] {
  const port = configuredPortOf(config) ?? keptPort;
  if (port === null) return undefined;
  return typeof port === 'number' ? port : 'any';
}

/** `earlier` is what the first half of a replacement planned. */
export async function planCreation(planning: Planning, earlier: PrivateData): Promise<Plan> {
  const { context, config, call } = planning;
  const { releasesId, pinnedId: succeedsId, outdatedHops } = earlier;
  if (config.enabled === false) return planOf(planning, null, UNKNOWN, { releasesId });
  const tellPredecessor = async (event: BlockEvent): Promise<void> => {
    if (succeedsId !== undefined) await tellOfBlock(context, 'mark', { blockId: succeedsId, event }, call);
  };
  const tunnel = await resolveKnownTunnel(planning);
  if (!tunnel) {
    await tellPredecessor('successor-unknown');
    // A replacement's address would lead to the old tunnel, or be in its way.
    const planned =
      releasesId === undefined && succeedsId === undefined ? await promisePort(planning) : undefined;
    return planOf(planning, planned?.request.listenPort ?? UNKNOWN, UNKNOWN, {
      planned,
      releasesId,
      succeedsId,
      outdatedHops,
      unsettledPort: unsettledPortOf(planning, null),
    });
  }
  // The old lease gives way only once this block has the port, so that no third one can. On the bastion the two
  // cannot overlap.
  if (tunnel.request.listensOnBastion) await tellPredecessor('successor-ready');
  const promised = await promisedKey(planning, tunnel);
  const key = promised ?? tunnel.key;
  const shown = await portInSavedPlan(context, key, promised ? undefined : recordFor(tunnel.bastion));
  const { port, privateData } = await openAsPlanned(
    planning,
    { ...tunnel, key },
    {
      blockId: newBlockId('planned'),
      form: 'planned',
      port: shown,
    },
  );
  if (!privateData.sawKeys) {
    const route = await context.route(tunnel.bastion, call.signal);
    await checkReplacement(
      context,
      { route, spec: tunnel.request.spec, keys: privateData.hostKeys },
      call.signal,
    );
  }
  await tellPredecessor('successor-ready');
  return planOf(planning, port, UNKNOWN, { ...privateData, releasesId, succeedsId });
}
