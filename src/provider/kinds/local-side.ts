// What the tunnels that forward a local port to one target have in common.
import { isIP } from 'node:net';
import { type Address, formatAddress, type Target } from '../../model/address.ts';
import { type Attributes, type Draft, type Known, UNKNOWN, type Unknown } from '../../model/schema.ts';
import { isLoopback, LOOPBACK } from '../../model/tunnel.ts';
import type { Call } from '../../plugin/provider.ts';
import { parseTargetUrl, type TargetUrl } from '../../settings/target-url.ts';
import { diagnosticOf } from '../diagnostics.ts';
import { LOCAL_PORT, type PortOutcome, type TunnelRequest } from './kind.ts';

export const LOCAL_SIDE = {
  check_target: {
    type: 'bool',
    presence: 'optional',
    description: 'Report ready only once the target has accepted a connection. Default `true`.',
  },
  local_host: {
    type: 'string',
    presence: 'defaulted',
    check: (host) =>
      isIP(host) || host === 'localhost'
        ? undefined
        : 'Give an address of this machine, such as "127.0.0.1".',
    description:
      'The address to listen on. Default: both `127.0.0.1` and `::1`. An address other than loopback gets a warning.',
  },
  local_port: LOCAL_PORT,
  connect_host: { type: 'string', presence: 'computed', description: 'The host that dependents connect to.' },
  connect_port: { type: 'number', presence: 'computed', description: 'The port that dependents connect to.' },
  local_address: {
    type: 'string',
    presence: 'computed',
    description: '`connect_host` and `connect_port` as `host:port`.',
  },
  host_header: {
    type: 'string',
    presence: 'computed',
    description:
      "The target's host, and its port unless that is the own one of `url`'s scheme, for a server that routes by " +
      '`Host`. Null if the target has no name.',
  },
  local_url: {
    type: 'string',
    presence: 'computed',
    description: '`url` with its host and port replaced by `local_address`. Null without `url`.',
  },
} as const satisfies Attributes;

type LocalSide = Draft<typeof LOCAL_SIDE>;

const LOOPBACK_OF_WILDCARD: Readonly<Record<string, string>> = { '0.0.0.0': LOOPBACK, '::': '::1' };

export function validUrl(url: string): TargetUrl {
  const parsed = parseTargetUrl(url);
  if (typeof parsed === 'string') throw new Error(parsed);
  return parsed;
}

export function derive<From, To>(from: From | null | Unknown, part: (from: From) => To): To | null | Unknown {
  return from === null ? null : from === UNKNOWN ? UNKNOWN : part(from);
}

export function warnIfExposed(config: LocalSide, call: Call): void {
  if (typeof config.local_host === 'string' && !isLoopback(config.local_host)) {
    const cause = `Anyone who can reach ${config.local_host} can use this tunnel, with no login.`;
    const problem = {
      code: 'exposed-port',
      cause,
      remedy: 'Leave `local_host` out unless you need that.',
    } as const;
    call.report({ ...diagnosticOf('warning', problem), path: ['local_host'] });
  }
}

export function forwardRequest(values: Known<typeof LOCAL_SIDE>, target: Target): TunnelRequest {
  return {
    spec: { kind: 'forward', target },
    listenHost: values.local_host ?? LOOPBACK,
    listenPort: values.local_port,
    listensOnBastion: false,
    checkTarget: values.check_target ?? true,
  };
}

function localAddressOf(config: LocalSide, port: number | Unknown): Address | Unknown {
  const host = config.local_host ?? LOOPBACK;
  return port === UNKNOWN || host === UNKNOWN ? UNKNOWN : { host: LOOPBACK_OF_WILDCARD[host] ?? host, port };
}

function hostHeaderOf(target: Address, url: string | null | Unknown): string {
  const address = formatAddress(target);
  return typeof url === 'string' && validUrl(url).schemePort === target.port
    ? address.replace(/:\d+$/, '')
    : address;
}

/** A disabled tunnel leads dependents to `target`, if that has an address. */
export function localOutputs(
  config: LocalSide & { readonly url: string | null | Unknown },
  port: PortOutcome,
  target: Address | null | Unknown,
): Omit<LocalSide, 'check_target'> {
  const address = port === null ? target : localAddressOf(config, port);
  return {
    local_host: derive(port, () => LOOPBACK),
    local_port: port,
    connect_host: derive(address, ({ host }) => host),
    connect_port: derive(address, (known) => known.port),
    local_address: derive(address, formatAddress),
    host_header: derive(target, (known) => hostHeaderOf(known, config.url)),
    local_url: derive(config.url, (url) => derive(address, (known) => validUrl(url).at(known))),
  };
}
