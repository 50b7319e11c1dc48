import { basename } from 'node:path';
import { identify, processTable } from '../system/processes/processes.ts';
import { sidecarsOfRun } from '../control/run-sidecars.ts';
import { askAll } from '../control/sidecars.ts';
import type { Owner } from '../model/lease.ts';
import { parseTerraformCommand } from './terraform-command.ts';

/** A sidecar forgets a run as soon as it ends, so what it remembers cannot be of an earlier process. */
async function rememberedOwner(pid: number): Promise<Owner | undefined> {
  try {
    const statuses = await askAll(await sidecarsOfRun(pid), 'status', {});
    return statuses.flatMap(({ owners }) => owners).find((owner) => owner.pid === pid);
  } catch {
    // An unusable runtime folder is reported when a tunnel needs it.
    return undefined;
  }
}

async function askTheSystem(pid: number): Promise<Owner> {
  const facts = await processTable.describe(pid);
  if (!facts) return { pid, startedAt: '' };
  const argv = facts.argv();
  // A version manager's `node` is a shim, which stays between Terraform and the portable provider.
  const script = process.argv[1];
  const isShim = script !== undefined && argv.length <= 3 && basename(argv.at(-1) ?? '') === basename(script);
  if (isShim) return askTheSystem(facts.parentPid);
  return { pid, startedAt: facts.startedAt, command: parseTerraformCommand(argv, process.env) };
}

/** The process whose end closes this plugin's tunnels. Under `-debug` that is the plugin itself. */
export async function findOwner(debug: boolean): Promise<Owner> {
  if (debug) return { ...(await identify(process.pid)), isDebugPlugin: true };
  const askingIsSlow = processTable.pollMs > 0;
  return (askingIsSlow ? await rememberedOwner(process.ppid) : undefined) ?? askTheSystem(process.ppid);
}
