// Tokens from each kind of credential.
import type { Attempt } from '../../dial/attempt.ts';
import { LIMITS } from '../../model/limits.ts';
import type { JumphostError } from '../../model/problem.ts';
import { Child } from '../../system/child.ts';
import { quoted, quoteStderr, secretsOf } from '../../system/redact.ts';
import { objectIn, stringOrEmpty } from '../cloud/json.ts';
import { noAzureCredentials } from './problems.ts';
import type { AzureCli, AzureCredential } from './spec.ts';
import type { AzureToken, TokenRequest } from './token-request.ts';

export async function fetchToken(
  credential: AzureCredential,
  request: TokenRequest,
  attempt: Attempt,
): Promise<AzureToken> {
  if (credential.type === 'application')
    return (await import('./msal-library.ts')).fetchApplicationToken(credential, request, attempt);
  if (credential.type === 'managed identity')
    return fetchIdentityToken(new URL(credential.url), request, attempt);

  const args = [
    'account',
    'get-access-token',
    '--scope',
    request.scope,
    '--subscription',
    credential.subscription,
  ];
  const remedy = 'Run `az login`, or set the ARM_ variables that hashicorp/azurerm takes.';
  const printed = objectIn(await runAzureCli(credential, [...args, '-o=json'], remedy, attempt));
  const token = stringOrEmpty(printed.accessToken);
  if (!token) throw noAzureCredentials(`${credential.command.label} printed no token.`, remedy);
  // Releases before 2.54 have only `expiresOn`, in local time.
  return {
    token,
    expiration: new Date(Number(printed.expires_on) * 1000 || stringOrEmpty(printed.expiresOn)),
  };
}

async function fetchIdentityToken(
  url: URL,
  { transport, endpoints }: TokenRequest,
  attempt: Attempt,
): Promise<AzureToken> {
  const remedy =
    'use_msi works only on a machine in Azure that has a managed identity. If it has several, set client_id.';
  url.searchParams.set('resource', endpoints.resourceManager);
  const { status, body } = await attempt.part(
    { reword: (problem) => ({ ...problem, code: 'azure-credentials', remedy }) },
    (part) => transport.withoutProxy().request({ url, headers: { metadata: 'true' } }, part),
  );
  const fields = objectIn(body);
  const token = stringOrEmpty(fields.access_token);
  if (token) return { token, expiration: new Date(Number(fields.expires_on) * 1000) };
  const words = quoted(stringOrEmpty(fields.error_description), []) || `status ${status}`;
  throw noAzureCredentials(`${url.host} gave no token for a managed identity: ${words}.`, remedy, status);
}

/** Resolves to what `az` printed. */
export async function runAzureCli(
  { command, passedOver }: AzureCli,
  args: readonly string[],
  remedy: string,
  attempt: Attempt,
): Promise<string> {
  const child = new Child({ ...command, argv: [...command.argv, ...args] });
  const failure = (what: string): JumphostError =>
    noAzureCredentials(
      `${passedOver}${command.label} ${what}.${quoteStderr(child.stderr, secretsOf(command, []))}`,
      remedy,
    );
  let output = '';
  child.stdin.end();
  child.stdout.setEncoding('utf8').on('data', (text: string) => {
    if (output.length < LIMITS.keyFileBytes) output += text;
  });
  try {
    attempt.waitFor(() => failure('did not end in time').problem);
    const exit = await attempt.until(child.exit);
    if (!exit.success) throw failure(exit.description);
    return output;
  } finally {
    await child.end();
  }
}
