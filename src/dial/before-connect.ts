import { JumphostError, type Problem } from '../model/problem.ts';
import type { Command } from '../model/route.ts';
import { Child, remedyFor } from '../system/child.ts';
import { quoteStderr, secretsOf } from '../system/redact.ts';
import type { Attempt } from './attempt.ts';

export async function runBeforeConnect(
  command: Command,
  secrets: readonly string[],
  attempt: Attempt,
): Promise<void> {
  const child = new Child(command, { leavesNothing: true }).showStderr(secrets);
  const problem = (what: string, remedy: string): Problem => ({
    code: 'before-connect',
    cause: `${command.label} ${what}.${quoteStderr(child.stderr, secretsOf(command, secrets))}`,
    remedy,
    bastionSetting: ['before_connect_command'],
  });
  try {
    child.stdin.end();
    child.stdout.resume();
    const exit = await attempt.workHere(`running ${command.label}`, 'Raise connect_timeout.', () => {
      attempt.waitFor(() =>
        problem('did not finish in time', 'Make sure that it waits for no input, or raise connect_timeout.'),
      );
      return child.exit;
    });
    // Pushing a key to an instance that is still booting fails at first.
    if (!exit.success)
      throw new JumphostError({ ...problem(exit.description, remedyFor(exit)), transient: exit.ran });
  } finally {
    await child.end();
  }
}
