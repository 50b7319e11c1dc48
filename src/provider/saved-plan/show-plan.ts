// Only OpenTofu can decrypt its plan, so the program that applies the plan is asked to show it.
import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import type { Owner } from '../../model/lease.ts';
import { LIMITS } from '../../model/limits.ts';
import { errnoOf, JumphostError } from '../../model/problem.ts';
import { printableLines } from '../../system/printable.ts';
import { processTable } from '../../system/processes/processes.ts';
import { variableOptionsOf } from '../terraform-command.ts';
import { findProgramFile } from './core.ts';

const TIMEOUT_MS = 5 * 60_000;
const MOST_QUOTED = 2000;

/** Those of the apply's options and logging, and those that it has set for its plugins. */
const NOT_INHERITED = /^(TF_CLI_ARGS|TF_LOG|TF_PLUGIN_MAGIC_COOKIE$|PLUGIN_)/;

function whyItFailed(error: unknown): string {
  const { stderr = '', killed } = error as { stderr?: string; killed?: boolean };
  if (error instanceof SyntaxError) return 'Its output is not JSON.';
  if (stderr.trim()) return `It said:\n\n${printableLines(stderr.trim(), MOST_QUOTED)}`;
  return `It ended with no message (${errnoOf(error) ?? (killed ? 'it took too long' : 'it failed')}).`;
}

/** The output of `tofu show -json`. The key may come from a variable, so it gets those of the apply. */
export async function showPlan(file: string, owner: Owner): Promise<unknown> {
  const argv = (await processTable.describe(owner.pid))?.argv() ?? [];
  const env = Object.fromEntries(Object.entries(process.env).filter(([name]) => !NOT_INHERITED.test(name)));
  try {
    const showing = promisify(execFile)(
      await findProgramFile(owner),
      ['show', '-json', '-no-color', '--', file],
      {
        env: { ...env, TF_CLI_ARGS_show: variableOptionsOf(argv, process.env), TF_INPUT: '0' },
        maxBuffer: LIMITS.planMemberBytes,
        timeout: TIMEOUT_MS,
        windowsHide: true,
      },
    );
    showing.child.stdin?.end();
    return JSON.parse((await showing).stdout);
  } catch (error) {
    throw new JumphostError({
      code: 'plan-unreadable',
      cause:
        `${file} is encrypted, and \`tofu show -json\` did not show it, so its tunnels cannot be reopened. ` +
        `The apply was stopped before it changed anything. ${whyItFailed(error)}`,
      remedy:
        'That command must work here without a prompt: give the key in a TF_VAR_ variable, a .tfvars file, `-var` or ' +
        'TF_ENCRYPTION. Or apply without a saved plan.',
    });
  }
}
