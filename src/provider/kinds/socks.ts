import { SSH } from '../../legs/ssh/spec.ts';
import { checkAllowEntry } from '../../model/allow-list.ts';
import { LOOPBACK } from '../../model/tunnel.ts';
import type { Attributes, Unknown } from '../../model/schema.ts';
import { LOCAL_PORT, type TunnelKind } from './kind.ts';

const ATTRIBUTES = {
  allow: {
    type: 'list of string',
    presence: 'optional',
    check: (entries) => entries.map(checkAllowEntry).find((flaw) => flaw !== undefined),
    description:
      'Host patterns (with `*` and `?`) and CIDRs that clients may reach. A name is matched only by a ' +
      'pattern, and an address only by a CIDR. Default: all. An empty list allows none.',
  },
  local_port: LOCAL_PORT,
  socks5_url: {
    type: 'string',
    presence: 'computed',
    description: 'The proxy as `socks5://`. Null when disabled.',
  },
  http_url: {
    type: 'string',
    presence: 'computed',
    description: 'The proxy as `http://`. Null when disabled.',
  },
} as const satisfies Attributes;

export const socks: TunnelKind<typeof ATTRIBUTES> = {
  description: 'One loopback port that is a SOCKS5 and HTTP proxy. The bastion resolves the names.',
  lastLeg: SSH,
  attributes: ATTRIBUTES,

  request: ({ allow, local_port }) => ({
    spec: { kind: 'socks', allow },
    listenHost: LOOPBACK,
    listenPort: local_port,
    listensOnBastion: false,
    checkTarget: false,
  }),

  outputs(_, port) {
    const url = (scheme: string): string | null | Unknown =>
      typeof port === 'number' ? `${scheme}://${LOOPBACK}:${port}` : port;
    return { local_port: port, socks5_url: url('socks5'), http_url: url('http') };
  },
};
