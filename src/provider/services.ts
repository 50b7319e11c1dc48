import type { Rpc } from '../plugin/rpc.ts';
import { createServer } from '../plugin/services.ts';
import { ProviderContext } from './context.ts';
import { jumphostProvider } from './provider.ts';

export function createOwnServer(exit: () => void, { debug }: { debug: boolean }): Rpc {
  return createServer(jumphostProvider(new ProviderContext(debug)), exit);
}
