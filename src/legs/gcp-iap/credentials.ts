import type { Attempt } from '../../dial/attempt.ts';
import { runAttempt } from '../../dial/shared-work.ts';
import { LIMITS } from '../../model/limits.ts';
import { JumphostError, messageOf } from '../../model/problem.ts';
import { quoted } from '../../system/redact.ts';
import { loadTextFile, UnreadableFile } from '../../system/text-file.ts';
import { type Fields, fieldsOf, objectIn, stringOrEmpty } from '../cloud/json.ts';
import type { Transport } from '../cloud/transport.ts';
import { exchangeKey, exchangeLogin, SCOPES, type Send, type Token, tokenIn } from './grants.ts';
import { denied, noCredentials, refused, wordsOf } from './problems.ts';
import type { CredentialSource, IapSpec } from './spec.ts';

/** Outside Google Cloud, the metadata server's address often swallows packets. */
const METADATA_MS = 5000;
const LOG_IN = 'Run `gcloud auth application-default login`, or set `credentials` or GOOGLE_CREDENTIALS.';

export interface GoogleCredentials extends Token {
  /** Completes "The credentials from". */
  readonly origin: string;
  /** The caller's address, if the credentials name it. */
  readonly account?: string;
  /** The project that pays for a person's requests. */
  readonly quotaProject?: string;
}

interface GoogleCredentialSearch {
  readonly spec: IapSpec;
  readonly transport: Transport;
  readonly attempt: Attempt;
}

export async function findCredentials(search: GoogleCredentialSearch): Promise<GoogleCredentials> {
  const { source, impersonation, endpoints } = search.spec;
  const found = (source && (await readSource(source, search))) ?? (await askMetadataServer(search));
  // A token goes into a header, and Node's error about a bad header would not say why.
  if (!/^[!-~]+$/.test(found.token)) {
    throw noCredentials(
      `What came from ${found.origin} is not an access token.`,
      'Give the token alone, with no "Bearer".',
    );
  }
  if (!impersonation) return found;
  const url = `${endpoints.iamCredentials}projects/-/serviceAccounts/${impersonation.account}:generateAccessToken`;
  return impersonate(found, url, impersonation.delegates, search);
}

async function readSource(
  source: CredentialSource,
  search: GoogleCredentialSearch,
): Promise<GoogleCredentials | undefined> {
  const origin = 'path' in source ? `${source.label} (${source.path})` : source.label;
  let text: string;
  try {
    text = ('text' in source ? source.text : await loadTextFile(source.path, LIMITS.keyFileBytes)).trim();
  } catch (error) {
    if (!(error instanceof UnreadableFile)) throw error;
    if (source.isOptional && error.absent) return undefined;
    throw noCredentials(`The file of ${origin} cannot be read: ${error.message}.`, LOG_IN);
  }
  if (source.holds === 'token') return { token: text, origin };
  const file = objectIn(text);
  if (file.type) return exchangeFile(file, origin, search);
  const cause = `${origin} is neither the JSON of a credentials file nor the path of one.`;
  throw noCredentials(cause, 'Give the file as Google wrote it. If it is in base64, decode it.');
}

async function exchangeFile(
  file: Fields,
  origin: string,
  search: GoogleCredentialSearch,
): Promise<GoogleCredentials> {
  const { spec, transport, attempt } = search;
  const impersonationUrl = stringOrEmpty(file.service_account_impersonation_url);
  if (file.type === 'impersonated_service_account' && URL.canParse(impersonationUrl)) {
    const delegates = [file.delegates ?? []].flat().map(stringOrEmpty);
    return impersonate(
      await exchangeFile(fieldsOf(file.source_credentials), origin, search),
      impersonationUrl,
      delegates,
      search,
    );
  }
  const own =
    file.type === 'service_account' ? exchangeKey : file.type === 'authorized_user' && exchangeLogin;
  const exchange = own || (await import('./library.ts')).exchangeFederated;
  const send: Send = async (request) => {
    // Plain HTTP is for the metadata server of another cloud, which no proxy can stand in for.
    const way = request.url.protocol === 'http:' ? transport.withoutProxy() : transport;
    const answer = await way.request(request, attempt);
    if (answer.status < 300) return answer.body;
    const sent = [...new URLSearchParams(String(request.body))].filter(([name]) =>
      /token$|assertion|secret/.test(name),
    );
    const bearer = (request.headers?.authorization ?? '').replace(/^\w+ /, '');
    const words = wordsOf(answer, [bearer, ...sent.map(([, value]) => value)]);
    const cause = `${request.url.host} refused the credentials from ${origin}. ${words}`;
    if (answer.status === 429 || answer.status >= 500) throw refused(cause, answer.status);
    throw noCredentials(
      cause,
      file.refresh_token ? LOG_IN : "Renew or correct them, and check this machine's clock.",
    );
  };
  try {
    attempt.waitFor(
      () =>
        noCredentials(`The credentials from ${origin} gave no token in time.`, 'Raise connect_timeout.')
          .problem,
    );
    const account = stringOrEmpty(file.client_email ?? file.account) || accountIn(impersonationUrl);
    return {
      ...(await attempt.until(exchange(file, spec, send))),
      origin,
      account,
      quotaProject: stringOrEmpty(file.quota_project_id),
    };
  } catch (error) {
    if (error instanceof JumphostError || attempt.ended.aborted) throw error;
    // The library quotes what it could not parse, which may hold a token.
    const reason =
      error instanceof SyntaxError
        ? 'its token is not in JSON'
        : messageOf(error).replace(/(?<=invalid response).*/s, '');
    throw noCredentials(
      `The credentials from ${origin} cannot be used: ${quoted(reason, [])}.`,
      'Correct the file, or make it again.',
    );
  }
}

function accountIn(impersonationUrl: string): string | undefined {
  return /([^/]+):generateAccessToken$/.exec(impersonationUrl)?.[1]?.replace('%40', '@');
}

async function impersonate(
  { token, origin }: GoogleCredentials,
  url: string,
  chain: readonly string[],
  { transport, attempt }: GoogleCredentialSearch,
): Promise<GoogleCredentials> {
  const account = accountIn(url) ?? 'a service account';
  const delegates = chain.map((one) => (one.includes('/') ? one : `projects/-/serviceAccounts/${one}`));
  const headers = { authorization: `Bearer ${token}`, 'content-type': 'application/json' };
  const body = JSON.stringify({ scope: SCOPES, delegates, lifetime: '3600s' });
  const answer = await transport.request({ url: new URL(url), method: 'POST', headers, body }, attempt);
  const { accessToken, expireTime } = objectIn(answer.body);
  if (answer.status === 200 && accessToken) {
    return {
      token: stringOrEmpty(accessToken),
      expiration: new Date(stringOrEmpty(expireTime)),
      origin: `${origin}, as ${account}`,
      account,
    };
  }
  const cause = `The credentials from ${origin} cannot act as ${account}. ${wordsOf(answer, [token])}`;
  if (answer.status === 401) throw noCredentials(cause, 'Renew or correct them.');
  if (answer.status === 403)
    throw denied(cause, 'Grant them roles/iam.serviceAccountTokenCreator on that account.');
  throw refused(cause, answer.status);
}

async function askMetadataServer({
  spec,
  transport,
  attempt,
}: GoogleCredentialSearch): Promise<GoogleCredentials> {
  const missing = noCredentials(
    'There are no credentials in the block or in the GOOGLE_ variables, no application default login, and no ' +
      'metadata server with a service account. As with hashicorp/google, `gcloud auth login` is not enough.',
    LOG_IN,
  );
  const ask = async (name: string): Promise<Buffer> => {
    const url = new URL(`${spec.endpoints.metadata}instance/service-accounts/default/${name}`);
    const request = { url, headers: { 'metadata-flavor': 'Google' } };
    const answer = await runAttempt(METADATA_MS, attempt.signal, (own) =>
      transport.withoutProxy().request(request, own),
    ).catch(() => undefined);
    if (answer?.headers['metadata-flavor'] !== 'Google' || answer.status === 404) throw missing;
    if (answer.status !== 200)
      throw refused(`The metadata server gave no ${name}. ${wordsOf(answer, [])}`, answer.status);
    return answer.body;
  };
  attempt.waitFor(() => missing.problem);
  const token = tokenIn(await ask('token'));
  return {
    ...token,
    origin: 'the metadata server',
    account: spec.osLogin ? String(await ask('email')) : undefined,
  };
}
