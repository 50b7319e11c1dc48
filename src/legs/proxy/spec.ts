import type { LegSpec } from '../../model/route.ts';
import type { TlsTrust } from '../../net/trust.ts';

/** How the certificate of an `https://` proxy is checked. */
export interface ProxyTls {
  /** Default: the system's store. */
  readonly trust?: TlsTrust;
  /** Default: the proxy's host. */
  readonly serverName?: string;
}

/** An HTTP, HTTPS or SOCKS5 proxy. */
export interface ProxySpec extends LegSpec, ProxyTls {
  readonly kind: 'proxy';
  readonly url: string;
}

export function proxySpec(url: string, tls?: ProxyTls): ProxySpec {
  const { protocol, host } = new URL(url);
  return {
    kind: 'proxy',
    name: `proxy ${host}`,
    isCarrier: true,
    url,
    ...(protocol === 'https:' && tls),
  };
}
