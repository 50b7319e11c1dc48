import { resolve } from 'node:path';
import type { Attempt } from '../../dial/attempt.ts';
import { LIMITS } from '../../model/limits.ts';
import type { Command } from '../../model/route.ts';
import { Child, remedyFor } from '../../system/child.ts';
import { windowsWords } from '../../system/commands.ts';
import { isFile } from '../../system/paths.ts';
import { quoteStderr, secretsOf } from '../../system/redact.ts';
import { objectIn } from '../cloud/json.ts';
import { noCredentials } from './problems.ts';
import type { AwsKeys } from './spec.ts';

/** On Windows there is no shell, as with the AWS CLI: the line is split at spaces outside double quotes. */
export function commandOfLine(shell: Command, written: string): Command {
  // Quotes around the whole line are a program's path to the AWS CLI, and hashicorp/aws takes them away.
  const [, , inner] = /^(["'])((?:(?!\1).)*)\1$/.exec(written) ?? [];
  const line = inner === undefined || isFile(resolve(shell.cwd, inner)) ? written : inner;
  return { ...shell, argv: process.platform === 'win32' ? windowsWords(line) : [...shell.argv, line] };
}

/**
 * Runs a profile's `credential_process`. The SDK's own runner could not be ended with the run, and would quote the
 * command line, which may hold a secret. `subject` names the setting in errors.
 */
export async function runCredentialProcess(
  command: Command,
  subject: string,
  secrets: readonly string[],
  attempt: Attempt,
): Promise<AwsKeys & { readonly expiration?: Date }> {
  const child = new Child(command).showStderr(secrets);
  const stderr = (): string => quoteStderr(child.stderr, secretsOf(command, secrets));
  let output = '';
  child.stdin.end();
  child.stdout.setEncoding('utf8').on('data', (text: string) => {
    if (output.length < LIMITS.keyFileBytes) output += text;
  });
  try {
    const advice = 'Run it by hand. It has no terminal here, so it cannot ask for anything.';
    attempt.waitFor(() => noCredentials(`${subject} did not end in time.${stderr()}`, advice).problem);
    const exit = await attempt.until(child.exit);
    if (!exit.success) throw noCredentials(`${subject} ${exit.description}.${stderr()}`, remedyFor(exit));
  } finally {
    await child.end();
  }

  const { Version, AccessKeyId, SecretAccessKey, SessionToken, Expiration } = objectIn(output);
  if (Version !== 1 || typeof AccessKeyId !== 'string' || typeof SecretAccessKey !== 'string') {
    const remedy = 'It must print only JSON, with "Version": 1, "AccessKeyId" and "SecretAccessKey".';
    throw noCredentials(`${subject} printed no credentials.`, remedy);
  }
  return {
    accessKeyId: AccessKeyId,
    secretAccessKey: SecretAccessKey,
    sessionToken: typeof SessionToken === 'string' && SessionToken !== '' ? SessionToken : undefined,
    expiration: typeof Expiration === 'string' ? new Date(Expiration) : undefined,
  };
}
