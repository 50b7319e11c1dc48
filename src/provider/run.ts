import { type LoadServices, servePlugin } from '../plugin/serve.ts';
import { SOURCE_ADDRESS } from '../plugin/source-address.ts';

export function runPlugin({ debug }: { debug: boolean }): Promise<void> {
  const load: LoadServices = async (rpc, exit) =>
    (await import('./services.ts')).addOwnServices(rpc, exit, debug);
  return servePlugin(load, { debug, address: SOURCE_ADDRESS });
}
