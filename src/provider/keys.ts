// The names of tunnels and of their blocks.
import { createHash, randomBytes } from 'node:crypto';
import type { BastionSettings } from '../model/bastion-settings.ts';
import type { LeaseForm } from '../model/lease.ts';
import { tunnelKey } from '../model/port-choice.ts';
import { identityOf } from '../model/route.ts';
import type { Bastion } from '../settings/bastion.ts';
import { flatSettingsFor, portKeysOf } from '../settings/leg-blocks.ts';
import { withEnvironment } from '../settings/written-hop.ts';
import type { ProviderContext } from './context.ts';
import type { TunnelRequest } from './kinds/kind.ts';
import { recordOf } from './resume/record.ts';

export interface DescribedTunnel {
  readonly request: TunnelRequest;
  /** Null while the settings are unknown. The port is then only reserved. */
  readonly bastion: Bastion | null;
  readonly name: string | null;
}

export function newBlockId(form: LeaseForm): string {
  return `${form}-${randomBytes(12).toString('hex')}`;
}

async function keyWith(
  context: ProviderContext,
  settings: BastionSettings,
  { bastion, request, name }: DescribedTunnel,
  signal: AbortSignal,
): Promise<string> {
  const identity = bastion ? identityOf(await context.route(bastion, signal)) : undefined;
  const ofLegs = bastion ? portKeysOf(bastion, context.machine) : [];
  return tunnelKey(settings, request.spec, name, identity === undefined ? ofLegs : [...ofLegs, identity]);
}

/** Names the tunnel by its settings as the HCL writes them. */
export function configKey(
  context: ProviderContext,
  tunnel: DescribedTunnel,
  signal: AbortSignal,
): Promise<string> {
  return keyWith(context, tunnel.bastion?.settings ?? {}, tunnel, signal);
}

/** Decides the first choice of port. Jobs with one configuration may take different bastions from the environment. */
export function derivePortSeed(
  context: ProviderContext,
  tunnel: DescribedTunnel,
  signal: AbortSignal,
): Promise<string> {
  const { bastion } = tunnel;
  const written = bastion?.settings ?? {};
  const usesEnvironment =
    bastion?.source === 'provider' && flatSettingsFor(bastion.lastLeg).includes('hostname');
  const { hostname, port } = usesEnvironment ? withEnvironment(written, context.machine) : written;
  return keyWith(context, { ...written, hostname: hostname ?? written.hostname, port }, tunnel, signal);
}

/** Equal data sources are one holder, whose name repeats from run to run. */
export async function dataSourceId(
  context: ProviderContext,
  tunnel: DescribedTunnel,
  signal: AbortSignal,
): Promise<string> {
  return `data-${await configKey(context, tunnel, signal)}`;
}

/** Equal for settings that differ only in the values of their secrets. */
export function settingsDigestOf({ settings }: Bastion): string {
  return createHash('sha256')
    .update(JSON.stringify(recordOf(settings)))
    .digest('hex')
    .slice(0, 16);
}
