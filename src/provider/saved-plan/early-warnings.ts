// Terraform shows the errors of GetProviderSchema, and drops its warnings. These find another way out.
import { isFirstOfRun } from '../../control/once-per-run.ts';
import { announce, queueWarning } from '../../control/queued-warnings.ts';
import { type Problem, type ProblemCode, TITLES } from '../../model/problem.ts';
import type { Diagnostic } from '../../plugin/diagnostic.ts';
import { openStandardError, warningText } from '../../system/standard-error.ts';
import type { ProviderContext } from '../context.ts';

function problemIn({ summary, detail }: Diagnostic): Problem {
  const code = (Object.keys(TITLES) as ProblemCode[]).find((one) => TITLES[one] === summary) ?? 'internal';
  return { code, cause: detail, remedy: '' };
}

/** For a run in which ConfigureProvider follows. */
export async function warnAtConfigure(
  context: ProviderContext,
  warning: Diagnostic,
  signal: AbortSignal,
): Promise<void> {
  const owner = await context.owner();
  if (await isFirstOfRun(null, owner, warning.detail, signal))
    await queueWarning(owner, problemIn(warning), signal);
}

/** For a run in which Terraform never calls the provider again. */
export async function warnOnStandardError(
  context: ProviderContext,
  warning: Diagnostic,
  signal: AbortSignal,
): Promise<void> {
  const owner = await context.owner();
  if (!(await isFirstOfRun(null, owner, warning.detail, signal))) return;
  const problem = problemIn(warning);
  const output = await openStandardError(owner.pid);
  if (output?.isOverwritten) await announce(owner, problem, signal);
  output?.writeAndClose(output.isOverwritten ? '' : warningText(problem));
}

/** Whether `warnOnStandardError` shows a warning while the run lasts. */
export async function canWarnAtOnce(context: ProviderContext): Promise<boolean> {
  const output = await openStandardError((await context.owner()).pid);
  output?.writeAndClose('');
  return output?.isOverwritten === false;
}
