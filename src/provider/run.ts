import { type LoadServer, servePlugin } from '../plugin/serve.ts';
import { SOURCE_ADDRESS } from '../plugin/source-address.ts';

export function runPlugin({ debug }: { debug: boolean }): Promise<void> {
  const load: LoadServer = async (exit) => (await import('./services.ts')).createOwnServer(exit, { debug });
  return servePlugin(load, { debug, address: SOURCE_ADDRESS });
}
