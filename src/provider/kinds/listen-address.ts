import type { OpenRequest } from '../../control/messages.ts';
import { isSshSpec } from '../../legs/ssh/spec.ts';
import { formatAddress } from '../../model/address.ts';
import type { Route } from '../../model/route.ts';
import type { TunnelRequest } from './kind.ts';

/** Where a tunnel listens. A port on a bastion is told apart from others by the hops that lead there. */
export function listenAddressOf(request: TunnelRequest, route: Route | null): OpenRequest['listenAddress'] {
  const hops = request.listensOnBastion ? route?.paths[0]?.filter(isSshSpec) : undefined;
  return {
    host: request.listenHost,
    port: request.listenPort ?? undefined,
    onBastion: hops?.map(formatAddress).join(' -> '),
  };
}
