import type { Rpc } from '../plugin/rpc.ts';
import { addServices } from '../plugin/services.ts';
import { ProviderContext } from './context.ts';
import { jumphostProvider } from './provider.ts';

export function addOwnServices(rpc: Rpc, exit: () => void, debug: boolean): void {
  addServices(rpc, jumphostProvider(new ProviderContext(debug)), exit);
}
