import { basename, isAbsolute } from 'node:path';
import { processTable } from '../../system/processes/processes.ts';
import { query } from '../../system/processes/query.ts';
import type { Owner } from '../../model/lease.ts';

/** The release of Terraform or OpenTofu that runs the provider. */
export interface Core {
  /** Such as `Terraform 1.5.7`. */
  readonly name: string;
  /**
   * Whether it has ephemeral resources. The same releases began to configure every provider when they apply a
   * saved plan, where earlier ones pass over a provider that has nothing to change.
   */
  readonly isRecent: boolean;
  readonly firstRecent: string;
}

/** Terraform and OpenTofu both got them in 1.11. */
export function hasWriteOnlyAttributes(version: string): boolean {
  const [major = 0, minor = 0] = version.split('.').map(Number);
  return major > 1 || (major === 1 && minor >= 11);
}

const FIRST_RECENT_MINOR = { Terraform: 10, OpenTofu: 11 };

export function coreOf(version: string, isOpenTofu: boolean): Core {
  const product = isOpenTofu ? 'OpenTofu' : 'Terraform';
  const [major = 0, minor = 0] = version.split('.').map(Number);
  return {
    name: `${product} ${version}`,
    isRecent: major > 1 || (major === 1 && minor >= FIRST_RECENT_MINOR[product]),
    firstRecent: `${product} 1.${FIRST_RECENT_MINOR[product]}`,
  };
}

async function findProgram({ pid, command }: Owner): Promise<string> {
  const argv = (await processTable.describe(pid))?.argv() ?? [];
  return argv.slice(0, argv.indexOf(command?.name ?? '')).findLast((arg) => !arg.startsWith('-')) ?? '';
}

/** Neither the protocol nor a plan names the product, so this goes by the name of its program. */
export async function runsOpenTofu(owner: Owner): Promise<boolean> {
  return /tofu/i.test(basename(await findProgram(owner)));
}

/** A relative name might lead to another program from the plugin's folder. Only Linux says which file runs. */
export async function findProgramFile(owner: Owner): Promise<string> {
  const program = await findProgram(owner);
  return isAbsolute(program) || process.platform !== 'linux' ? program : `/proc/${owner.pid}/exe`;
}

/** For when the plan cannot be read. Empty if the program does not say, which counts as an old release. */
export async function askVersion(owner: Owner): Promise<string> {
  const file = await findProgramFile(owner);
  const answer = isAbsolute(file) ? await query(file, ['version'], { CHECKPOINT_DISABLE: '1' }) : '';
  return /^(?:Terraform|OpenTofu) v(\S+)/.exec(answer)?.[1] ?? '';
}
