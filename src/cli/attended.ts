import { answerQuestionsIn } from '../control/attendance.ts';
import { automationVariable } from '../system/automation.ts';
import { currentMachine } from '../system/machine.ts';
import { sendNoticesTo } from '../system/notices.ts';
import { isInBackground, Terminal } from '../system/terminal.ts';
import type { Invocation } from './command.ts';

const INTERRUPTS = ['SIGINT', 'SIGTERM', 'SIGHUP'] as const;

export interface Attended {
  /** Aborts at Ctrl-C, SIGTERM or SIGHUP. */
  readonly interrupt: AbortSignal;
  /** Aborts at the first of those that comes after the call. */
  readonly nextInterrupt: () => AbortSignal;
  readonly terminal: Terminal | undefined;
}

/** Runs a command that logs in. Its questions go to the terminal, which is as it was when this resolves. */
export async function attended<Result>(
  name: 'check' | 'exec' | 'login' | 'open',
  invocation: Invocation,
  work: (attended: Attended) => Promise<Result>,
): Promise<Result> {
  let interruption = new AbortController();
  const onInterrupt = (): void => interruption.abort();
  for (const signal of INTERRUPTS) process.on(signal, onInterrupt);
  const terminal = Terminal.find();
  // Some CI services give a job a terminal that nobody watches. `login` is how a person with such a variable is asked.
  const isWatched = name === 'login' || automationVariable(currentMachine()) === undefined;
  answerQuestionsIn(isWatched && !isInBackground() ? terminal : undefined);
  sendNoticesTo((text) => (terminal?.isAsking ? terminal.say(text) : invocation.warn(text)));
  const nextInterrupt = (): AbortSignal => (interruption = new AbortController()).signal;
  try {
    return await work({ interrupt: interruption.signal, nextInterrupt, terminal });
  } finally {
    await terminal?.close();
    for (const signal of INTERRUPTS) process.off(signal, onInterrupt);
  }
}
