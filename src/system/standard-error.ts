// Terraform shows a provider's warnings only with the answer to a call. These reach its standard error without one.
import { closeSync, constants, fstatSync, openSync, writeSync } from 'node:fs';
import { detailOf, type Problem, TITLES } from '../model/problem.ts';
import { escapeControls } from './printable.ts';
import { orElse, readProc } from './proc.ts';

const { O_APPEND, O_NOCTTY, O_NONBLOCK, O_WRONLY } = constants;

export interface StandardError {
  /** It is a file, and the process would write over what others add. So that has to wait until the process ends. */
  readonly isOverwritten: boolean;
  /** Whether it was written. */
  writeAndClose(text: string): boolean;
}

/** As Terraform would show it. */
export function warningText(problem: Problem): string {
  return escapeControls(`\nWarning: ${TITLES[problem.code]}\n\n${detailOf(problem)}\n\n`);
}

async function pathOf(pid: number): Promise<string> {
  if (process.platform === 'linux') return `/proc/${pid}/fd/2`;
  if (process.platform === 'win32') return '\\\\.\\CONOUT$';
  const { lsof } = await import('./callers/macos.ts');
  return /^n(\/.*)$/m.exec(await lsof('-F', 'n', '-a', '-p', String(pid), '-d', '2'))?.[1] ?? '/dev/tty';
}

function appends(pid: number): boolean {
  const [, flags = '0'] = /^flags:\s*(\d+)/m.exec(readProc(pid, 'fdinfo/2')) ?? [];
  return (Number.parseInt(flags, 8) & O_APPEND) !== 0;
}

/** Undefined if it cannot be opened, as a socket cannot, nor a pipe on other systems than Linux. */
export async function openStandardError(pid: number): Promise<StandardError | undefined> {
  const path = await pathOf(pid);
  const descriptor = orElse(undefined, () => openSync(path, O_WRONLY | O_APPEND | O_NOCTTY | O_NONBLOCK));
  if (descriptor === undefined) return undefined;
  return {
    isOverwritten: fstatSync(descriptor).isFile() && !appends(pid),
    writeAndClose(text) {
      const isWritten = orElse(false, () => writeSync(descriptor, text) > 0);
      closeSync(descriptor);
      return isWritten;
    },
  };
}
