import type { Access } from '../../model/bastion-settings.ts';
import type { Route } from '../../model/route.ts';
import { invalidSetting } from '../../model/setting.ts';
import type { Bastion } from '../../settings/bastion.ts';
import { machineSettingsOf } from '../../settings/machine-settings.ts';
import { resolveRoute } from '../../settings/resolve-route.ts';
import { currentMachine } from '../../system/machine.ts';
import { checkBlocks } from '../route-arguments.ts';
import type { WantedTunnel } from './wanted.ts';

export interface ResolvedTunnel extends WantedTunnel {
  readonly route: Route;
  /** Undefined for the default. */
  readonly access: Access | undefined;
}

function resolveBastion(
  { settings, source, lastLeg, machine: written = {} }: Bastion,
  signal: AbortSignal,
): Promise<Route> {
  const machine = currentMachine();
  const { direct } = machineSettingsOf(written, machine);
  checkBlocks(settings);
  // A login that lingered would outlive the command.
  return resolveRoute({ ...settings, linger: null }, source, machine, { lastLeg, direct, signal });
}

/** Resolves each route once, since that reads ssh_config and may run `Match exec`. */
export async function resolveBastions<Item extends { readonly bastion: Bastion }>(
  items: readonly Item[],
  signal: AbortSignal,
): Promise<(Item & { readonly route: Route })[]> {
  const routes = new Map<string, Route>();
  const resolved = [];
  for (const item of items) {
    const written = JSON.stringify(item.bastion);
    const route = routes.get(written) ?? (await resolveBastion(item.bastion, signal));
    routes.set(written, route);
    resolved.push({ ...item, route });
  }
  return resolved;
}

export function resolveTunnels(
  wanted: readonly WantedTunnel[],
  name: 'open' | 'exec',
  signal: AbortSignal,
): Promise<ResolvedTunnel[]> {
  const machine = currentMachine();
  const tunnels = wanted.map((one) => ({
    ...one,
    access: machineSettingsOf(one.bastion.machine ?? {}, machine).access,
  }));
  if (name === 'open' && tunnels.some(({ access }) => access === 'run')) {
    const cause = 'access is "run", which admits only what a command starts, and `open` starts nothing.';
    throw invalidSetting(undefined, cause, 'Add --access user, or use `jumphost exec`.');
  }
  return resolveBastions(tunnels, signal);
}
