import type { Command } from '../model/route.ts';
import { Child } from '../system/child.ts';
import type { Attempt } from './attempt.ts';

/** Runs one of a route's `reruns`, and says how it ended. A failure is an answer too, so the dial goes on. */
export async function rerun(command: Command, secrets: readonly string[], attempt: Attempt): Promise<string> {
  const child = new Child(command).showStderr(secrets);
  child.stdin.end();
  child.stdout.resume();
  const remedy = 'Run it by hand to see what it waits for, or raise connect_timeout.';
  const exit = attempt.workHere(`running ${command.label}`, remedy, () => child.exit);
  return (await exit.finally(() => child.end())).description;
}
