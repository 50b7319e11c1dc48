import type { Duplex } from 'node:stream';
import { batchWrites } from '../../net/batch-writes.ts';
import { UnreadableAuthorities } from '../../net/certificate-pool.ts';
import { TlsClient, TlsFailure } from '../../net/tls.ts';
import { ProxyRefusal } from './exchange.ts';
import type { ProxySpec } from './spec.ts';

const clients = new WeakMap<ProxySpec, TlsClient>();

export async function startProxyTls(socket: Duplex, host: string, spec: ProxySpec): Promise<Duplex> {
  try {
    const client = clients.get(spec) ?? new TlsClient(spec.trust ?? { system: {} });
    clients.set(spec, client);
    return batchWrites(await client.start(socket, spec.serverName ?? host));
  } catch (error) {
    // The next try reads the files again, which someone may have mended.
    clients.delete(spec);
    if (error instanceof UnreadableAuthorities) {
      throw new ProxyRefusal('certificate', `cannot be checked. ${error.message}`);
    }
    if (!(error instanceof TlsFailure)) throw error;
    throw new ProxyRefusal(error.kind === 'hung up' ? 'unreachable' : error.kind, error.message);
  }
}
