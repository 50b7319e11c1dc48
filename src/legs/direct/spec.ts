import type { Target } from '../../model/address.ts';
import { JumphostError, type Problem } from '../../model/problem.ts';
import type { LegSpec, Route } from '../../model/route.ts';
import type { TunnelSpec } from '../../model/tunnel.ts';

/** This machine dials the targets itself, but for those that exist only on the bastion. */
export interface DirectSpec extends LegSpec {
  readonly kind: 'direct';
  /** A runner inside the network need not know the bastion, so a fault in that route waits until it is used. */
  readonly bastion: { readonly route: Route } | { readonly problem: Problem };
}

const OWN_NAME = /(^|\.)localhost(\.localdomain)?\.?$|^(localhost[46]|ip6-(localhost|loopback))\.?$/;
// Loopback, "this host" and link-local, as URL spells them. The last holds an instance's own metadata.
const OWN_ADDRESS =
  /^((127|0|169\.254)(\.\d+)+|\[(::1?|::ffff:(7f..|0|a9fe):[\da-f]+|fe[89ab].:.*|fd00:ec2::254)\])$/;

export function directSpec(bastion: DirectSpec['bastion']): DirectSpec {
  return { kind: 'direct', name: 'direct', bastion };
}

/** Whether the target means another thing on each machine, so that dialling it here would be the wrong place. */
export function isOnlyOnBastion(target: Target): boolean {
  if (!('host' in target)) return true;
  // URL turns every spelling of an address, such as `2130706433`, into one.
  const url = `http://${target.host.includes(':') ? `[${target.host}]` : target.host}`;
  if (!URL.canParse(url)) return true;
  const { hostname } = new URL(url);
  return OWN_NAME.test(hostname) || OWN_ADDRESS.test(hostname);
}

export function bastionRouteOf({ bastion }: DirectSpec): Route {
  if ('problem' in bastion) throw new JumphostError(bastion.problem);
  return bastion.route;
}

function directLegOf({ paths }: Route): DirectSpec | undefined {
  const last = paths[0]?.at(-1);
  return last?.kind === 'direct' ? (last as DirectSpec) : undefined;
}

/** It has no way to a bastion, so it leads to the same place whichever one the job has configured. */
function fromHereOnly(route: Route): Route {
  const problem: Problem = {
    code: 'direct-unreachable',
    cause: 'The target exists only on the bastion, and this route has none.',
    remedy: 'Turn `direct` or JUMPHOST_DIRECT off.',
  };
  return { ...route, paths: [[directSpec({ problem })]] };
}

/**
 * A tunnel that can only ever go to the bastion takes the bastion's own route, and so proves its login. One that
 * never does leaves the bastion out. Only SOCKS may need both.
 */
export function routeForTunnel(route: Route, tunnel: TunnelSpec): Route {
  const direct = directLegOf(route);
  if (!direct || tunnel.kind === 'socks') return route;
  const isFromHere = tunnel.kind === 'forward' && !isOnlyOnBastion(tunnel.target);
  return isFromHere ? fromHereOnly(route) : bastionRouteOf(direct);
}

/** All that `routeForTunnel` can make of a route. */
export function routesForTunnels(route: Route): Route[] {
  const direct = directLegOf(route);
  if (!direct) return [route];
  return [route, fromHereOnly(route), ...('route' in direct.bastion ? [direct.bastion.route] : [])];
}
