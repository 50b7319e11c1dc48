import type { Problem } from '../../model/problem.ts';
import type { Call } from '../../plugin/provider.ts';
import type { ProviderContext } from '../context.ts';
import { diagnosticOf } from '../diagnostics.ts';
import { type Core, coreOf } from './core.ts';
import type { ResumeRecord } from '../resume/record.ts';
import { resumablesOf } from './resumables.ts';

const LOGIN_SECRETS = /^(?:via\.\d+\.)?(?:private_key|passphrase|password|certificate)$/;
const COMMANDS = /^(?:proxy_command|proxy_url|before_connect_command|command_env)$/;

export function equalAliases(aliases: readonly string[]): Problem {
  return {
    code: 'may-not-resume',
    cause:
      `${aliases.join(' and ')} differ in nothing but secrets or commands, which a plan does not record, so ` +
      'their tunnels cannot be told apart. Their dependents fail with "connection reset".',
    remedy: 'Let them differ in another setting, such as `username` or `private_key_file`, and plan again.',
  };
}

/** Each way out is one that this release has, for the settings at hand. */
export function blockNotPassedOn({ omitted }: ResumeRecord, core: Core): Problem {
  const waysOut = [
    omitted.some((name) => LOGIN_SECRETS.test(name)) &&
      'Take the login from a key file, the agent, ssh_config or an environment variable such as JUMPHOST_PRIVATE_KEY.',
    omitted.some((name) => COMMANDS.test(name)) &&
      'Put a proxy into ssh_config, as ProxyCommand, and run any other command before Terraform.',
    omitted.some((name) => !LOGIN_SECRETS.test(name) && !COMMANDS.test(name)) &&
      'Take credentials from their environment variables or configuration files.',
    'Or move the settings into the tunnel itself (`bastion`, or the nested block) with `store_secrets = true`, if the state may hold them. ' +
      `Or apply without a saved plan, or upgrade to ${core.firstRecent}.`,
  ];
  return {
    code: 'may-not-resume',
    cause:
      `The provider block sets ${omitted.join(', ')}, which the provider never writes into a plan, since ` +
      `any of that may hold a secret. ${core.name} does not pass the block on when it applies a saved plan ` +
      'that leaves its tunnels unchanged, so they stay shut.',
    remedy: waysOut.filter(Boolean).join(' '),
  };
}

export function blockHasChanged(planned: ResumeRecord, now: ResumeRecord): Problem {
  const list = ({ omitted }: ResumeRecord): string => omitted.join(', ') || 'no secret or command';
  return {
    code: 'may-not-resume',
    cause: `The provider block set ${list(planned)} when the plan was made, and now sets ${list(now)}.`,
    remedy: 'Give the apply the same variables and files as the plan had.',
    // The block may be that of another alias, with this tunnel's still to come.
    transient: true,
  };
}

/** Said while planning, when there is still time to put it right. */
export async function warnIfUnresumable(
  context: ProviderContext,
  record: ResumeRecord | undefined,
  call: Call,
): Promise<void> {
  const version = context.configured?.coreVersion;
  if (!record?.omitted.length || version === undefined || !(await context.owner()).command?.savesPlan) return;
  const core = coreOf(version, await context.isOpenTofu());
  if (!core.isRecent) call.report(diagnosticOf('warning', blockNotPassedOn(record, core)));
}

function unreadableCommand(pid: number): Problem {
  const asked: Partial<Record<NodeJS.Platform, string>> = { linux: '/proc', win32: 'PowerShell' };
  return {
    code: 'command-unreadable',
    cause:
      `${asked[process.platform] ?? '`ps`'} gave no command line of Terraform's for the provider's parent ` +
      `process (PID ${pid}), so the provider cannot tell whether a saved plan is applied. If one is, the tunnels ` +
      'of data sources and of unchanged resources stay shut, and their dependents fail with "connection refused".',
    remedy:
      'Allow that query, and let any script around the provider start it with `exec`. Or apply without a saved plan.',
  };
}

/** What the provider could not read of Terraform's command line or of the saved plan. */
export async function unreadableParts(context: ProviderContext): Promise<Problem[]> {
  const { pid, command } = await context.owner();
  const plan = await context.savedPlan();
  // Under `-debug` the plugin is its own owner.
  const whole = command || pid === process.pid ? plan?.problem : unreadableCommand(pid);
  if (whole) {
    const version = context.configured?.coreVersion;
    const hasEphemeral = version !== undefined && coreOf(version, await context.isOpenTofu()).isRecent;
    const ephemeral = ' Or use the ephemeral form, which Terraform itself opens for the apply.';
    return [{ ...whole, remedy: whole.remedy + (hasEphemeral ? ephemeral : '') }];
  }
  if (!plan) return [];
  const causes = resumablesOf(plan).skipped.map(
    (address) =>
      `The plan's entry for ${address} could not be read, so that tunnel is not reopened, and its dependents ` +
      'fail with "connection refused".',
  );
  if (plan.unreadableChanges > 0) {
    causes.push(
      `${plan.unreadableChanges} of the plan's changes could not be read, so a tunnel may be missed.`,
    );
  }
  const remedy = 'Plan again with this version of the provider, or apply without a saved plan.';
  return causes.map((cause) => ({ code: 'plan-unreadable', cause, remedy }));
}
