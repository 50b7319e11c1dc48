import { formatDuration } from '../../model/duration.ts';
import type { Command, DigestedCommand } from '../../model/route.ts';
import { abortable, isTimeout, withDeadline } from '../../net/deadline.ts';
import { Child } from '../../system/child.ts';
import { digestOf, findProgramsIn } from '../../system/command-needs.ts';
import { commandEnvironment, shellOf } from '../../system/commands.ts';
import type { Machine } from '../../system/machine.ts';
import { configError, type Line } from './lines.ts';

export interface ExecContext {
  readonly machine: Machine;
  readonly execTimeoutMs: number;
  readonly signal?: AbortSignal;
  /** Gets each command that is run, by its text. */
  readonly ran: Map<string, DigestedCommand>;
}

function inShell(text: string, machine: Machine): Command {
  const shell = shellOf(machine);
  const isVerbatim = machine.platform === 'win32' && /(^|\\)cmd(\.exe)?$/i.test(shell);
  const argv = isVerbatim ? [shell, '/d', '/s', '/c', `"${text}"`] : [shell, '-c', text];
  return { argv, isVerbatim, env: commandEnvironment(machine), cwd: machine.cwd, label: 'Match exec' };
}

/** Runs the command of a `Match exec` in the user's shell. */
export async function commandSucceeds(text: string, line: Line, context: ExecContext): Promise<boolean> {
  const { machine, execTimeoutMs: timeoutMs, signal } = context;
  signal?.throwIfAborted();
  const command = inShell(text, machine);
  context.ran.set(text, {
    ...command,
    digest: digestOf(command, findProgramsIn(text, machine), text, machine),
  });
  const child = new Child(command).showStderr([]);
  child.stdin.end();
  child.stdout.resume();
  const { success, ran, description } = await withDeadline({ timeoutMs, signal }, (limit) =>
    abortable(child.exit, limit),
  )
    .catch((error: unknown) => {
      if (!isTimeout(error) || signal?.aborted) throw error;
      return { success: false, ran: true, description: `did not end within ${formatDuration(timeoutMs)}` };
    })
    .finally(() => child.end());
  if (description.startsWith('exited')) return success;
  if (!ran) throw configError(line, `The shell for Match exec ${description}.`, 'Check SHELL.');
  throw configError(
    line,
    `The command of Match exec ${description}.`,
    'Run it by hand to see what it waits for, or raise connect_timeout.',
  );
}
