// Terraform shows the errors of GetProviderSchema, and drops its warnings. These find another way out.
import { closeSync, constants, fstatSync, openSync, writeSync } from 'node:fs';
import { isFirstOfRun, remind } from '../../control/trial.ts';
import { type ProblemCode, TITLES } from '../../model/problem.ts';
import type { Diagnostic } from '../../plugin/diagnostic.ts';
import { readProc } from '../../system/proc.ts';
import type { ProviderContext } from '../context.ts';

const { O_APPEND, O_NOCTTY, O_NONBLOCK, O_WRONLY } = constants;

/** Terraform would write over our words in a file that it does not append to. */
function appends(pid: number): boolean {
  const [, flags = '0'] = /^flags:\s*(\d+)/m.exec(readProc(pid, 'fdinfo/2')) ?? [];
  return (Number.parseInt(flags, 8) & O_APPEND) !== 0;
}

/** Linux can open the standard error of Terraform itself. Elsewhere there is only the terminal. */
function writeBeside(pid: number, text: string): void {
  const paths: Partial<Record<NodeJS.Platform, string>> = {
    linux: `/proc/${pid}/fd/2`,
    win32: '\\\\.\\CONOUT$',
  };
  let descriptor: number | undefined;
  try {
    descriptor = openSync(paths[process.platform] ?? '/dev/tty', O_WRONLY | O_APPEND | O_NOCTTY | O_NONBLOCK);
    if (!fstatSync(descriptor).isFile() || appends(pid)) writeSync(descriptor, text);
  } catch {
    // A socket cannot be opened, and a job may have no terminal. The sidecar's log still has the cause.
  } finally {
    if (descriptor !== undefined) closeSync(descriptor);
  }
}

/** For a run in which ConfigureProvider follows. */
export async function warnAtConfigure(
  context: ProviderContext,
  { summary, detail }: Diagnostic,
  signal: AbortSignal,
): Promise<void> {
  const owner = await context.owner();
  if (!(await isFirstOfRun(null, owner, detail, signal))) return;
  const code = (Object.keys(TITLES) as ProblemCode[]).find((one) => TITLES[one] === summary) ?? 'internal';
  await remind(owner, { code, cause: detail, remedy: '' }, signal);
}

/** For a run in which Terraform never calls the provider again. */
export async function warnOnStandardError(
  context: ProviderContext,
  { summary, detail }: Diagnostic,
  signal: AbortSignal,
): Promise<void> {
  const owner = await context.owner();
  if (await isFirstOfRun(null, owner, detail, signal))
    writeBeside(owner.pid, `\nWarning: ${summary}\n\n${detail}\n\n`);
}
