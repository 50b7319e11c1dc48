import { closeSync, fstatSync, openSync } from 'node:fs';
import { devNull } from 'node:os';
import { type LoadServices, servePlugin } from '../plugin/serve.ts';
import { SOURCE_ADDRESS } from '../plugin/source-address.ts';

/**
 * A plugin inherits Terraform's input. At its exit, Node would set that terminal back to how it found it, which may
 * be in the middle of another plugin's question.
 */
function letGoOfTerminal(): void {
  if (!fstatSync(0).isCharacterDevice()) return;
  closeSync(0);
  openSync(devNull, 'r');
}

export function runPlugin({ debug }: { debug: boolean }): Promise<void> {
  if (process.platform !== 'win32') letGoOfTerminal();
  const load: LoadServices = async (rpc, exit) =>
    (await import('./services.ts')).addOwnServices(rpc, exit, debug);
  return servePlugin(load, { debug, address: SOURCE_ADDRESS });
}
