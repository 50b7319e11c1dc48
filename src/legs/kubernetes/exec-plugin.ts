import type { Attempt } from '../../dial/attempt.ts';
import { LIMITS } from '../../model/limits.ts';
import { JumphostError, type Problem } from '../../model/problem.ts';
import { Child, remedyFor } from '../../system/child.ts';
import { printable } from '../../system/printable.ts';
import { quoteStderr, secretsOf } from '../../system/redact.ts';
import { type ExecPlugin, KUBERNETES } from './spec.ts';

/** What a user has to show, in clear. */
export interface Secrets {
  readonly token?: string;
  readonly certificate?: string;
  readonly key?: string;
  /** In milliseconds since 1970. */
  readonly expiresAt?: number;
}

interface ExecCredential {
  readonly kind?: unknown;
  readonly apiVersion?: unknown;
  readonly status?: Readonly<Record<string, unknown>> | null;
}

/** Runs a plugin for its ExecCredential. Its standard output is never quoted. */
export async function runExecPlugin(
  { command, apiVersion, installHint }: ExecPlugin,
  secrets: readonly string[],
  attempt: Attempt,
): Promise<Secrets> {
  const child = new Child(command).showStderr(secrets);
  const problem = (what: string, remedy: string): Problem => ({
    code: 'cluster-credentials',
    stage: 'login',
    cause: `${command.label} ${what}.${quoteStderr(child.stderr, secretsOf(command, secrets))}`,
    remedy,
    bastionSetting: [KUBERNETES],
  });
  attempt.waitFor(() =>
    problem(
      'did not finish in time',
      'If it waits for you to log in, do that first, or raise connect_timeout.',
    ),
  );
  try {
    let output = '';
    child.stdin.end();
    child.stdout.setEncoding('utf8').on('data', (text: string) => {
      if (output.length < LIMITS.keyFileBytes) output += text;
    });
    const exit = await attempt.until(child.exit);
    if (!exit.success) {
      const hint = exit.ran || installHint === undefined ? '' : ` ${printable(installHint, 1000)}`;
      throw new JumphostError(problem(exit.description, remedyFor(exit) + hint));
    }
    const found = secretsIn(await parsed(output), apiVersion);
    if (typeof found !== 'string') return found;
    throw new JumphostError(
      problem(found, `It must print an ExecCredential of ${apiVersion} as JSON, and nothing else.`),
    );
  } finally {
    await child.end();
  }
}

/** kubectl also takes an answer in YAML. Undefined if it is neither that nor JSON. */
async function parsed(output: string): Promise<ExecCredential | undefined> {
  try {
    if (output.trim().startsWith('{')) return JSON.parse(output.trim()) as ExecCredential;
    const { jsonOf, readYaml } = await import('./yaml.ts');
    const node = readYaml(output);
    return node instanceof Map ? (jsonOf(node) as ExecCredential) : undefined;
  } catch {
    return undefined;
  }
}

/** A string says what is wrong. */
function secretsIn(answer: ExecCredential | undefined, apiVersion: string): Secrets | string {
  if (answer === undefined) return 'printed no JSON';
  if (answer.kind !== 'ExecCredential') return 'printed no ExecCredential';
  if (answer.apiVersion !== apiVersion)
    return `answered in the version "${printable(String(answer.apiVersion), 60)}"`;
  const [token, certificate, key, expiry] = [
    'token',
    'clientCertificateData',
    'clientKeyData',
    'expirationTimestamp',
  ]
    .map((name) => answer.status?.[name])
    .map((value) => (typeof value === 'string' && value !== '' ? value : undefined));
  if ((certificate === undefined) !== (key === undefined))
    return 'printed only half of a certificate and its key';
  if (token === undefined && certificate === undefined) return 'printed neither a token nor a certificate';
  const expiresAt = expiry === undefined ? undefined : Date.parse(expiry);
  return Number.isNaN(expiresAt)
    ? 'printed an expirationTimestamp that is no time'
    : { token, certificate, key, expiresAt };
}
