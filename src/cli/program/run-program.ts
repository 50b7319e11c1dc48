import { type ChildProcess, spawn, type StdioOptions } from 'node:child_process';
import { once } from 'node:events';
import { constants } from 'node:os';
import { errnoOf } from '../../model/problem.ts';
import type { Command } from '../../model/route.ts';
import { launchOf } from '../../system/launch.ts';
import { PASSED_SIGNALS, Witness } from './witness.ts';

/** A shell's codes. */
const CODES = { notRunnable: 126, notFound: 127, bySignal: 128 };
const KEYBOARD_SIGNALS: readonly string[] = ['SIGINT', 'SIGQUIT'];

export interface ProgramExit {
  readonly code: number;
  readonly signal?: NodeJS.Signals;
  /** Completes "The command ...", if it did not start. */
  readonly failure?: string;
}

export interface ProgramOptions {
  /** A descriptor in place of this process's standard input. */
  readonly input?: number;
  readonly inTerminal: boolean;
}

function failureOf(error: unknown): ProgramExit {
  const errno = errnoOf(error);
  if (errno === 'ENOENT') return { code: CODES.notFound, failure: 'was not found. No shell runs it' };
  const failure =
    errno === 'EACCES' ? 'may not be executed' : `could not be started (${errno ?? 'unknown error'})`;
  return { code: CODES.notRunnable, failure };
}

/** Passes on each signal that the program has not got by itself, until it ends. */
async function supervise(child: ChildProcess, pid: number, inTerminal: boolean): Promise<ProgramExit> {
  const witness = new Witness(pid);
  const passOn = (signal: NodeJS.Signals): void => {
    void witness.sawSignal().then((toGroup = inTerminal && KEYBOARD_SIGNALS.includes(signal)) => {
      if (!toGroup) child.kill(process.platform === 'win32' ? undefined : signal);
    });
  };
  const signals = PASSED_SIGNALS.filter((name) => name in constants.signals);
  for (const name of signals) process.on(name, passOn);
  // A signal that may not be sent, as to a setuid program, is an `error` event and no reason to stop waiting.
  const outcome = await new Promise<ProgramExit>((resolve) =>
    child
      .on('error', () => undefined)
      .once('exit', (code, signal) =>
        resolve(signal ? { code: CODES.bySignal + constants.signals[signal], signal } : { code: code ?? 0 }),
      ),
  );
  for (const name of signals) process.off(name, passOn);
  await witness.end();
  return outcome;
}

/** Runs a program in this process group and with these standard streams, so that it keeps the terminal. */
export async function runProgram(
  command: Pick<Command, 'argv' | 'env' | 'cwd'>,
  { input, inTerminal }: ProgramOptions,
): Promise<ProgramExit> {
  try {
    const { file, args, options } = launchOf(command);
    const stdio: StdioOptions = [input ?? 'inherit', 'inherit', 'inherit'];
    // The working folder is inherited, since `cwd` is the root where that folder has been deleted.
    const child = spawn(file, args, { ...options, cwd: undefined, stdio });
    if (child.pid === undefined) return failureOf((await once(child, 'error'))[0]);
    return await supervise(child, child.pid, inTerminal);
  } catch (error) {
    return failureOf(error);
  }
}
