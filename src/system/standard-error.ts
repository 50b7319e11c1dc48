// Terraform shows a provider's warnings only with the answer to a call. These reach its standard error without one.
import { closeSync, constants, existsSync, fstatSync, openSync, writeSync } from 'node:fs';
import { detailOf, type Problem, TITLES } from '../model/problem.ts';
import { escapeControls } from './printable.ts';
import { descriptorFlags, orElse, readStat } from './proc.ts';

const { O_APPEND, O_NOCTTY, O_NONBLOCK, O_WRONLY } = constants;

export interface StandardError {
  /** It is a file, and the process would write over what others add. So that has to wait until the process ends. */
  readonly isOverwritten: boolean;
  /** Whether it was written where the process's own output goes. */
  writeAndClose(text: string): boolean;
}

/** As Terraform would show it. */
export function warningText(problem: Problem): string {
  return escapeControls(`\nWarning: ${TITLES[problem.code]}\n\n${detailOf(problem)}\n\n`);
}

async function findPath(pid: number): Promise<string> {
  if (process.platform === 'linux') return `/proc/${pid}/fd/2`;
  if (process.platform === 'win32') return '\\\\.\\CONOUT$';
  const { lsof } = await import('./callers/macos.ts');
  return /^n(\/.*)$/m.exec(await lsof('-F', 'n', '-a', '-p', String(pid), '-d', '2'))?.[1] ?? '/dev/tty';
}

/** On Linux: false once the process has ended, also while it is a zombie. */
export function hasStandardError(pid: number): boolean {
  return existsSync(`/proc/${pid}/fd/2`);
}

/** Undefined if it cannot be opened, as a socket cannot, nor a pipe on other systems than Linux. */
async function openOwn(pid: number): Promise<StandardError | undefined> {
  const path = await findPath(pid);
  const descriptor = orElse(undefined, () => openSync(path, O_WRONLY | O_APPEND | O_NOCTTY | O_NONBLOCK));
  if (descriptor === undefined) return undefined;
  return {
    isOverwritten: fstatSync(descriptor).isFile() && (descriptorFlags(pid, 2) & O_APPEND) === 0,
    writeAndClose(text) {
      const isWritten = orElse(false, () => text !== '' && writeSync(descriptor, text) > 0);
      closeSync(descriptor);
      return isWritten;
    },
  };
}

/**
 * A wrapper in Node, such as that of GitHub's setup-terraform, gives Terraform a socket, and copies from that to its
 * own standard error. Another parent may not, so what is written there does not count as shown.
 */
export async function openStandardError(pid: number): Promise<StandardError | undefined> {
  const own = await openOwn(pid);
  const parentPid = own ? undefined : readStat(pid)?.parentPid;
  const parents = parentPid === undefined ? undefined : await openOwn(parentPid);
  if (!parents) return own;
  return {
    isOverwritten: false,
    writeAndClose(text) {
      parents.writeAndClose(text);
      return false;
    },
  };
}
