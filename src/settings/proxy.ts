import { proxySpec, type ProxySpec } from '../legs/proxy/spec.ts';
import { usualTrust } from '../net/trust.ts';
import type { Machine } from '../system/machine.ts';

/** The leg for a proxy's URL, which must be valid. */
export function proxyAt(url: string, machine: Machine): ProxySpec {
  return proxySpec(url, { trust: usualTrust(machine) });
}
