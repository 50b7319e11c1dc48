import type { BlockEvent } from '../../model/ports/lease-state.ts';
import { problemOf } from '../../model/problem.ts';
import { asKnown, type Attributes, type Draft, UNKNOWN } from '../../model/schema.ts';
import type { Call, WithPrivate } from '../../plugin/provider.ts';
import type { Bastion } from '../../settings/bastion.ts';
import type { ProviderContext } from '../context.ts';
import { diagnosticOf } from '../diagnostics.ts';
import { type DescribedTunnel, keyOf, newBlockId } from '../keys.ts';
import type { PortOutcome, TunnelKind } from '../kinds/kind.ts';
import { tellOfBlock } from '../leases.ts';
import { type ConfiguredTunnel, openConfigured } from '../open.ts';
import { clusterForSavedPlan } from '../resume/cluster.ts';
import { decodePrivateData, encodePrivateData, type PrivateData } from '../resume/private-data.ts';
import { recordFor } from '../resume/record.ts';
import { portInSavedPlan } from '../resume/resume.ts';
import { warnIfUnresumable } from '../resume/warnings.ts';
import { type TunnelDraft, withOutputs } from '../tunnel-values.ts';

export interface Planning {
  readonly context: ProviderContext;
  readonly kind: TunnelKind;
  readonly config: TunnelDraft;
  readonly call: Call;
  readonly machine: PrivateData['machine'];
}

export type Plan = WithPrivate<TunnelDraft> & { readonly replaceFor?: readonly string[] };

export interface KnownTunnel extends DescribedTunnel {
  readonly bastion: Bastion;
  readonly key: string;
}

/** Undefined while anything is unknown, or while a file is missing that the apply may write. */
export async function knownTunnelOf({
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
  return { ...tunnel, key: await keyOf(context, tunnel, call.signal) };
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
  { context, call }: Planning,
  tunnel: KnownTunnel,
  use: PlannedUse,
): Promise<OpenedInPlan> {
  const { bastion, key } = tunnel;
  const request = { ...tunnel.request, listenPort: tunnel.request.listenPort ?? use.port };
  const port = await openConfigured(context, { ...tunnel, ...use, request, until: 'tried' }, call);
  const record = recordFor(bastion);
  await warnIfUnresumable(context, record, call);
  const planned = {
    blockId: use.blockId,
    key,
    request: { ...request, listenPort: port },
    isNew: use.form === 'planned',
    portWaitMs: (await context.route(bastion, call.signal)).connectTimeoutMs,
  };
  return { port, privateData: { record, planned, cluster: await clusterForSavedPlan(context, bastion) } };
}

export function planOf(
  { kind, config, machine }: Planning,
  port: PortOutcome,
  id: TunnelDraft['id'],
  privateData: PrivateData,
): Plan {
  return {
    values: withOutputs(kind, config, port, id),
    private: encodePrivateData({ ...privateData, machine }),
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
export async function planCreation(planning: Planning, earlier: string | undefined): Promise<Plan> {
  const { context, config, call } = planning;
  const { releasesId, pinnedId: succeedsId } = decodePrivateData(earlier);
  if (config.enabled === false) return planOf(planning, null, UNKNOWN, { releasesId });
  const tellPredecessor = async (event: BlockEvent): Promise<void> => {
    if (succeedsId !== undefined) await tellOfBlock(context, 'mark', { blockId: succeedsId, event }, call);
  };
  const tunnel = await knownTunnelOf(planning);
  if (!tunnel) {
    await tellPredecessor('successor-unknown');
    return planOf(planning, UNKNOWN, UNKNOWN, {
      releasesId,
      succeedsId,
      unsettledPort: unsettledPortOf(planning, null),
    });
  }
  // The old lease gives way only once this block has the port, so that no third one can. On the bastion the two
  // cannot overlap.
  if (tunnel.request.listensOnBastion) await tellPredecessor('successor-ready');
  const shown = await portInSavedPlan(context, tunnel.key, recordFor(tunnel.bastion));
  const { port, privateData } = await openAsPlanned(planning, tunnel, {
    blockId: newBlockId('planned'),
    form: 'planned',
    port: shown,
  });
  await tellPredecessor('successor-ready');
  return planOf(planning, port, UNKNOWN, { ...privateData, releasesId, succeedsId });
}
