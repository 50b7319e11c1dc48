import type { Access } from '../../model/bastion-settings.ts';
import type { Command, Route } from '../../model/route.ts';
import { invalidSetting } from '../../model/setting.ts';
import type { Bastion } from '../../settings/bastion.ts';
import { machineSettingsOf } from '../../settings/machine-settings.ts';
import { resolveRoute } from '../../settings/resolve-route.ts';
import type { Machine } from '../../system/machine.ts';
import { checkBlocks } from '../route-arguments.ts';
import type { WantedTunnel } from './wanted.ts';

export interface ResolvedTunnel extends WantedTunnel {
  readonly route: Route;
  /** Undefined for the default. */
  readonly access: Access | undefined;
}

interface Surroundings {
  readonly name: 'open' | 'exec';
  readonly machine: Machine;
  /** In place of SSH_ASKPASS. */
  readonly askpass?: Command;
  readonly signal: AbortSignal;
}

async function resolve(
  { settings, source, lastLeg, machine: written = {} }: Bastion,
  { name, machine, askpass, signal }: Surroundings,
): Promise<Pick<ResolvedTunnel, 'route' | 'access'>> {
  const { access, direct } = machineSettingsOf(written, machine);
  if (access === 'run' && name === 'open') {
    const cause = 'access is "run", which admits only what a command starts, and `open` starts nothing.';
    throw invalidSetting(undefined, cause, 'Add --access user, or use `jumphost exec`.');
  }
  checkBlocks(settings);
  // A login that lingered would outlive the command.
  const route = await resolveRoute({ ...settings, linger: null }, source, machine, {
    lastLeg,
    direct,
    askpass,
    signal,
  });
  return { route, access };
}

/** Resolves each route once, since that reads ssh_config and may run `Match exec`. */
export async function resolveTunnels(
  wanted: readonly WantedTunnel[],
  surroundings: Surroundings,
): Promise<ResolvedTunnel[]> {
  const routes = new Map<string, Awaited<ReturnType<typeof resolve>>>();
  const tunnels: ResolvedTunnel[] = [];
  for (const tunnel of wanted) {
    const written = JSON.stringify(tunnel.bastion);
    const resolved = routes.get(written) ?? (await resolve(tunnel.bastion, surroundings));
    routes.set(written, resolved);
    tunnels.push({ ...tunnel, ...resolved });
  }
  return tunnels;
}
