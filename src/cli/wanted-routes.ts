// The routes that `check` and `login` were asked for: one from the operands, or those of a state's tunnels.
import { routeForTunnel } from '../legs/direct/spec.ts';
import type { Target } from '../model/address.ts';
import type { HostKeys } from '../model/host-keys.ts';
import type { Route } from '../model/route.ts';
import { routeKey } from '../model/route-sharing.ts';
import type { TunnelSpec } from '../model/tunnel.ts';
import type { Bastion } from '../settings/bastion.ts';
import { type Invocation, UsageError } from './command.ts';
import { ROUTE_HELP, routeArgumentsOf } from './route-arguments.ts';
import { targetValues } from './targets.ts';
import { fromStateFile } from './tunnels/options.ts';
import { resolveBastions } from './tunnels/resolve.ts';

export const ROUTES_OPERANDS = ['[HOST]', '[TARGET...]'];

export const ROUTES_HELP =
  `${ROUTE_HELP}\n\n` +
  'With --state there is no HOST, and each TARGET is an address such as jumphost_ssh.db or\n' +
  "module.app. Without any, it takes the routes of all of the state's tunnels.";

/** A route as it is written, and the tunnel that would use it. */
export interface WrittenRoute {
  readonly bastion: Bastion;
  readonly spec?: TunnelSpec;
  readonly checkTarget: boolean;
  readonly hostKeys?: HostKeys;
  readonly missingSecrets?: readonly string[];
}

export interface WantedRoute {
  readonly route: Route;
  readonly targets: Target[];
  /** Those that the state remembers. */
  readonly hostKeys: HostKeys;
  /** Credentials that the configuration has and the state lacks. */
  readonly missingSecrets: readonly string[];
}

export async function readWrittenRoutes(invocation: Invocation): Promise<WrittenRoute[]> {
  const file = invocation.value('state');
  if (file !== undefined) {
    const { tunnels } = await fromStateFile(file, invocation);
    return tunnels.map(({ kind, values, ...rest }) => ({ ...rest, ...kind.request(values) }));
  }
  const { kind, bastion, targets } = routeArgumentsOf(invocation);
  if (targets.length > 1) throw new UsageError('Give only one TARGET.');
  const [spec] = targets.map((text) => kind.request(targetValues(kind, text)).spec);
  return [{ bastion, spec, checkTarget: true }];
}

/** Each route once, with the targets of all its tunnels. */
export async function resolveRoutes(
  all: readonly WrittenRoute[],
  signal: AbortSignal,
): Promise<WantedRoute[]> {
  const routes = new Map<string, WantedRoute>();
  for (const { route: whole, spec, checkTarget, hostKeys, missingSecrets = [] } of await resolveBastions(
    all,
    signal,
  )) {
    const route = spec ? routeForTunnel(whole, spec) : whole;
    const known = routes.get(routeKey(route));
    const targets = [
      ...(known?.targets ?? []),
      ...(spec?.kind === 'forward' && checkTarget ? [spec.target] : []),
    ];
    routes.set(routeKey(route), {
      route,
      targets,
      hostKeys: { ...known?.hostKeys, ...hostKeys },
      missingSecrets,
    });
  }
  return [...routes.values()];
}
