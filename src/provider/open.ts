// The four ways in which a block gets its port.
import type { OpenRequest } from '../control/messages.ts';
import { openTunnel, PortRefused } from '../control/tunnels.ts';
import { routeForTunnel } from '../legs/direct/spec.ts';
import type { HostKeys, KeyMemory } from '../model/host-keys.ts';
import type { Lease } from '../model/lease.ts';
import type { LeaseState } from '../model/ports/lease-state.ts';
import { DEFAULT_CONNECT_TIMEOUT_MS, type Route } from '../model/route.ts';
import type { Call } from '../plugin/provider.ts';
import { accessAt } from '../settings/machine-settings.ts';
import { ownStartTime } from '../system/clock.ts';
import { setV8Flags } from '../system/v8-flags.ts';
import { recoverAndReport } from './recover.ts';
import type { ProviderContext } from './context.ts';
import { diagnosticOf, type DiagnosticScope, ScopedError } from './diagnostics.ts';
import { SHORT_WAIT_MS, withPlannedKeys } from './host-keys.ts';
import { type DescribedTunnel, configKey, derivePortSeed, settingsDigestOf } from './keys.ts';
import { listenAddressOf } from './kinds/listen-address.ts';
import type { PlannedTunnel } from './resume/private-data.ts';

/** From then on, V8 would give short-lived objects ever more room, which costs 20 MiB and saves no time. */
const MANY_OPENINGS = 50;
let openings = 0;

/** `usable`: or it is an error. `tried`: a failed dial is a warning. `listening`: dial when first used. */
export type Until = 'usable' | 'tried' | 'listening';

export interface BlockTunnel extends DescribedTunnel, Pick<Lease, 'blockId' | 'predecessors'> {
  readonly keyMemory?: Omit<Partial<KeyMemory>, 'keepsNewKeys'>;
}

export interface OpenedTunnel {
  readonly port: number;
  /** Absent unless the tunnel has logged in. */
  readonly seenKeys?: HostKeys;
}

export interface ConfiguredTunnel
  extends BlockTunnel, Pick<Lease, 'form'>, Pick<OpenRequest, 'mayMove' | 'plannedAs' | 'avoid'> {
  readonly until: Exclude<Until, 'listening'>;
  /** The request's port is the one in the state, and the configuration sets none. */
  readonly keepsRecordedPort?: boolean;
  /** As it was planned. Default: from the settings. */
  readonly key?: string;
}

export interface RecordedTunnel extends BlockTunnel {
  readonly state: Exclude<LeaseState, 'configured' | 'saved'>;
  readonly until: Exclude<Until, 'usable'>;
  /** How long to wait for a port that someone else holds. Default: `connect_timeout`. */
  readonly portWaitMs?: number;
}

export interface SavedOpening
  extends BlockTunnel, Pick<Lease, 'routeNeverArrives'>, Pick<OpenRequest, 'suppliesSecrets'> {
  readonly form: 'data' | 'resource';
  /** The plan leaves the target as it is. */
  readonly isConfirmed: boolean;
  /** As it was planned. Without the route's secrets, it cannot be derived. */
  readonly key: string | undefined;
  readonly portWaitMs: number | undefined;
}

interface Opening
  extends
    BlockTunnel,
    Pick<Lease, 'form' | 'state' | 'portSource' | 'routeNeverArrives'>,
    Pick<OpenRequest, 'mayMove' | 'plannedAs' | 'suppliesSecrets' | 'avoid'> {
  readonly until: Until;
  readonly key?: string;
  readonly portWaitMs?: number;
  /** The route whose sidecar keeps the port of a tunnel with no `bastion`. Default: the sidecar with no route. */
  readonly reservedIn?: Route | null;
}

function readinessOf(
  { until, request, state }: Opening,
  { connectTimeoutMs }: Route,
): OpenRequest['readiness'] {
  if (until === 'usable')
    return { timeoutMs: connectTimeoutMs, checkTarget: request.checkTarget, required: true };
  // No connection would start the dial of a tunnel that listens on the bastion.
  if (until === 'listening' && !request.listensOnBastion) return undefined;
  return {
    timeoutMs: state === 'saved' ? connectTimeoutMs : Math.min(SHORT_WAIT_MS, connectTimeoutMs),
    checkTarget: request.checkTarget && state === 'configured',
    required: false,
  };
}

function keyMemoryOf({ keyMemory, form }: Opening): KeyMemory {
  return {
    ...keyMemory,
    keys: keyMemory?.keys ?? {},
    keepsNewKeys: form === 'resource' || form === 'planned',
  };
}

async function leaseFor(context: ProviderContext, opening: Opening, signal: AbortSignal): Promise<Lease> {
  const { request, bastion, name, blockId, form, state, portSource, predecessors, routeNeverArrives } =
    opening;
  return {
    owner: await context.owner(),
    blockId,
    name: name ?? undefined,
    form,
    state,
    access: accessAt(request.listenHost, context.machineSettings(bastion).access),
    key: opening.key ?? (await configKey(context, opening, signal)),
    portSource,
    plugin: { pid: process.pid, startedAt: ownStartTime() },
    settingsDigest: bastion ? settingsDigestOf(bastion) : undefined,
    predecessors,
    routeNeverArrives,
  };
}

async function openInScope(
  context: ProviderContext,
  opening: Opening,
  call: Call,
  scope: DiagnosticScope,
): Promise<OpenedTunnel> {
  const { request, bastion, mayMove, plannedAs, suppliesSecrets, avoid = [] } = opening;
  const { signal } = call;
  const [resolved] = await Promise.all([bastion && context.route(bastion, signal), context.owner()]);
  const route = resolved && routeForTunnel(resolved, request.spec);
  if (opening.until !== 'listening') await recoverAndReport(context, call);
  const port = request.listenPort;
  // Without a login there is no way to reserve a port on the bastion.
  if (request.listensOnBastion && !route && port !== null) return { port };

  const listenAddress = listenAddressOf(request, route);
  // A reservation has no say in which host keys a sidecar trusts.
  const keyMemory = opening.reservedIn
    ? undefined
    : await withPlannedKeys(context, keyMemoryOf(opening), route);
  const lease = { ...(await leaseFor(context, opening, signal)), keyMemory };
  const { recordedPorts } = context;
  if (lease.state === 'recorded' && port !== null && !listenAddress.onBastion && bastion)
    recordedPorts.see(port, lease.key);
  const choice = port === null && {
    portSeed: await derivePortSeed(context, opening, signal),
    avoid: [...avoid, ...recordedPorts.avoidedBy(lease.key)],
  };
  const readiness = route ? readinessOf(opening, route) : undefined;
  let seenKeys: HostKeys | undefined;
  try {
    const opened = await openTunnel(
      route ?? opening.reservedIn ?? null,
      {
        lease,
        spec: request.spec,
        listenAddress,
        isReservation: !route,
        readiness,
        mayMove,
        plannedAs,
        suppliesSecrets,
        ...choice,
      },
      {
        signal,
        warn: (problem) => call.report(diagnosticOf('warning', problem, scope)),
        portWaitMs: opening.portWaitMs ?? route?.connectTimeoutMs ?? DEFAULT_CONNECT_TIMEOUT_MS,
        sawKeys: (keys) => (seenKeys = keys),
      },
    );
    return { port: opened, seenKeys };
  } catch (error) {
    if (error instanceof PortRefused && error.rule === 'chosen-by-another-block' && port !== null)
      recordedPorts.contest(port);
    throw error;
  }
}

async function open(context: ProviderContext, opening: Opening, call: Call): Promise<OpenedTunnel> {
  if (++openings === MANY_OPENINGS) setV8Flags(['--semi-space-growth-factor=1']);
  const scope = {
    source: opening.bastion?.source ?? 'provider',
    from: opening.bastion?.from,
    targetAttribute: opening.request.targetAttribute,
  };
  try {
    return await openInScope(context, opening, call, scope);
  } catch (error) {
    throw new ScopedError(error, scope);
  }
}

/** As the configuration describes it. */
export function openConfigured(
  context: ProviderContext,
  tunnel: ConfiguredTunnel,
  call: Call,
): Promise<OpenedTunnel> {
  const given = tunnel.keepsRecordedPort ? 'recorded' : 'configured';
  const portSource = tunnel.request.listenPort === null ? 'chosen' : given;
  return open(context, { ...tunnel, state: 'configured', portSource }, call);
}

/** As the state describes it, for the dependents that are read or destroyed through the address that they kept. */
export async function openFromState(
  context: ProviderContext,
  tunnel: RecordedTunnel,
  call: Call,
): Promise<void> {
  await open(context, { ...tunnel, form: 'resource', portSource: 'recorded' }, call);
}

/** As a saved plan describes it. */
export async function reopenSaved(context: ProviderContext, tunnel: SavedOpening, call: Call): Promise<void> {
  const state = tunnel.isConfirmed ? 'saved' : 'recorded';
  await open(context, { ...tunnel, state, portSource: 'recorded', until: 'listening' }, call);
}

/**
 * Keeps the port that a saved plan shows for a tunnel that is yet to be made. If the sidecar that will serve it
 * does so, its connections need not pass through another.
 */
export async function reserve(
  context: ProviderContext,
  { request, blockId, key, portWaitMs }: PlannedTunnel,
  reservedIn: Route | null,
  call: Call,
): Promise<void> {
  const tunnel = { request, blockId, key, portWaitMs, reservedIn, bastion: null, name: null };
  await open(
    context,
    { ...tunnel, form: 'planned', state: 'recorded', portSource: 'configured', until: 'listening' },
    call,
  );
}
