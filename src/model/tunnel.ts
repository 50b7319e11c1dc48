import { type Address, formatAddress, formatTarget, type Target } from './address.ts';

/** What a tunnel does with its connections. */
export type TunnelSpec =
  | { readonly kind: 'forward'; readonly target: Target }
  | { readonly kind: 'socks'; readonly allow: readonly string[] | null }
  | { readonly kind: 'reverse'; readonly service: Address };

/** Where a tunnel listens: on this machine, or on the bastion that `bastion` names. */
export interface ListenAddress extends Address {
  readonly onBastion?: string;
}

/** Bytes from and to this machine's side of a tunnel. */
export interface Traffic {
  sent: number;
  received: number;
}

export const LOOPBACK = '127.0.0.1';

export function isLoopback(host: string): boolean {
  return host === 'localhost' || host === '::1' || host.startsWith('127.');
}

/** The addresses bound for a `local_host`. The default takes `::1` too, since `localhost` may mean either. */
export function addressesOf(host: string): readonly string[] {
  return host === LOOPBACK || host === 'localhost' ? [LOOPBACK, '::1'] : [host];
}

/** Whether listening on one place rules out listening on the other. */
export function overlaps(one: ListenAddress, other: ListenAddress): boolean {
  if (one.port !== other.port || one.onBastion !== other.onBastion) return false;
  if ([one.host, other.host].some((host) => host === '0.0.0.0' || host === '::')) return true;
  return addressesOf(one.host).some((address) => addressesOf(other.host).includes(address));
}

export function formatListenAddress(listenAddress: ListenAddress): string {
  return listenAddress.onBastion === undefined
    ? formatAddress(listenAddress)
    : `${formatAddress(listenAddress)} on ${listenAddress.onBastion}`;
}

export function formatSpec(spec: TunnelSpec): string {
  switch (spec.kind) {
    case 'forward':
      return formatTarget(spec.target);
    case 'socks':
      return `SOCKS and HTTP proxy to ${spec.allow?.join(', ') ?? 'any host'}`;
    case 'reverse':
      return `${formatAddress(spec.service)} on this machine`;
  }
}
