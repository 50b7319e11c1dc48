import { formatAddress } from '../../model/address.ts';
import { formatSpec, LOOPBACK } from '../../model/tunnel.ts';
import type { WantedTunnel } from './wanted.ts';

/** Where an open tunnel is reached. Scripts read these names in the output of `open --json`. */
export interface TunnelAddress {
  readonly name: string;
  readonly target: string;
  readonly host: string;
  readonly port: number;
  readonly address: string;
  readonly url: string | null;
  readonly tls_server_name: string | null;
}

/** The block's own outputs, so that they are what HCL would give. */
export function endpointOf({ name, kind, values }: WantedTunnel, port: number): TunnelAddress {
  const { spec, listenHost, listensOnBastion } = kind.request(values);
  const outputs = kind.outputs(values, port);
  const text = (output: string): string | null =>
    typeof outputs[output] === 'string' ? outputs[output] : null;
  const host = listensOnBastion ? listenHost : (text('connect_host') ?? LOOPBACK);
  return {
    name,
    target: formatSpec(spec),
    host,
    port,
    address: formatAddress({ host, port }),
    url: text('local_url') ?? text('socks5_url'),
    tls_server_name: text('tls_server_name'),
  };
}
