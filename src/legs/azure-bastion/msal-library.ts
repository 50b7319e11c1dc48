// Logs an application in to Entra ID with MSAL, Microsoft's library, whose requests go through our own transport.
import { ConfidentialClientApplication, type INetworkModule, type NodeAuthOptions } from '@azure/msal-node';
import type { Attempt } from '../../dial/attempt.ts';
import { LIMITS } from '../../model/limits.ts';
import { JumphostError, messageOf } from '../../model/problem.ts';
import { trimmed } from '../../model/tidy.ts';
import { quoted } from '../../system/redact.ts';
import { decodeText, loadFile } from '../../system/text-file.ts';
import { objectIn, stringOrEmpty } from '../cloud/json.ts';
import type { Transport } from '../cloud/transport.ts';
import { noAzureCredentials } from './problems.ts';
import type { AzureApplication, AzureProof } from './spec.ts';
import type { AzureToken, TokenRequest } from './token-request.ts';

const REMEDIES: Record<AzureProof['type'], string> = {
  certificate: 'Check tenant_id and client_id, and that the application has this certificate, unexpired.',
  secret:
    "Check tenant_id and client_id, and that client_secret is the secret's value, not its id, and unexpired.",
  'OIDC token':
    "Check that the token is unexpired, and that the application's federated credential has its subject.",
  'GitHub Actions': "Check that the application's federated credential has this job's branch or environment.",
  'Azure Pipelines': "Check that the application's federated credential is for this service connection.",
};

export async function fetchApplicationToken(
  { tenantId, clientId, proof }: AzureApplication,
  { transport, endpoints, scope, extraFields, secrets }: TokenRequest,
  attempt: Attempt,
): Promise<AzureToken> {
  const proven = await fetchProof(proof, transport, attempt);
  const authority = `${endpoints.login}/${tenantId}`;
  const refusal = (words: string, status?: number): JumphostError =>
    noAzureCredentials(
      `Entra ID refused the login of ${clientId} (${proof.type}): ${words}.`,
      REMEDIES[proof.type],
      status,
    );
  // MSAL would put words of its own in place of ours.
  let failure: unknown;
  const post = async (url: string, form = '', headers?: Record<string, string>): Promise<never> => {
    // MSAL has no call for an application's SSH certificate, which takes only these further fields.
    const body = extraFields ? `${form}&${new URLSearchParams(extraFields).toString()}` : form;
    const answer = await transport.request({ url: new URL(url), method: 'POST', headers, body }, attempt);
    const fields = objectIn(answer.body);
    if (answer.status === 200) return { status: 200, headers: {}, body: fields } as never;
    const assertion = new URLSearchParams(form).get('client_assertion') ?? '';
    const words = quoted(stringOrEmpty(fields.error_description), [...secrets, assertion]);
    throw refusal(words || `status ${answer.status}`, answer.status);
  };
  const networkClient: INetworkModule = {
    sendGetRequestAsync: () => Promise.reject(new Error('MSAL looked for endpoints that it was given.')),
    sendPostRequestAsync: (url, options) =>
      post(url, options?.body, options?.headers).catch((error: unknown) => {
        throw (failure = error);
      }),
  };
  const authorityMetadata = JSON.stringify({
    issuer: `${authority}/v2.0`,
    authorization_endpoint: `${authority}/oauth2/v2.0/authorize`,
    token_endpoint: `${authority}/oauth2/v2.0/token`,
    jwks_uri: `${authority}/discovery/v2.0/keys`,
  });
  const knownAuthorities = [new URL(authority).host];
  try {
    const result = await new ConfidentialClientApplication({
      auth: { clientId, authority, authorityMetadata, knownAuthorities, ...proven },
      system: { networkClient },
    }).acquireTokenByClientCredential({ scopes: [scope], azureRegion: 'DisableMsalForceRegion' });
    if (!result?.accessToken) throw new Error('its answer holds no token');
    return { token: result.accessToken, expiration: result.expiresOn ?? undefined };
  } catch (error) {
    throw (failure as Error | undefined) ?? refusal(quoted(messageOf(error), secrets));
  }
}

async function fetchProof(
  proof: AzureProof,
  transport: Transport,
  attempt: Attempt,
): Promise<Partial<NodeAuthOptions>> {
  if (proof.type === 'secret') return { clientSecret: proof.secret };
  if (proof.type === 'certificate') {
    const { archive, password } = proof;
    const { openPkcs12 } = await import('./pkcs12-library.ts');
    try {
      const bytes =
        'text' in archive
          ? Buffer.from(archive.text, 'base64')
          : await loadFile(archive.file, LIMITS.keyFileBytes);
      return { clientCertificate: openPkcs12(bytes, password) };
    } catch (error) {
      throw noAzureCredentials(
        `The client certificate cannot be read: ${quoted(messageOf(error), [password])}.`,
        'Give a PKCS#12 archive (.pfx) and its client_certificate_password. `openssl pkcs12 -export` makes one from PEM.',
      );
    }
  }
  if (proof.type === 'OIDC token') {
    const { token } = proof;
    if ('text' in token) return { clientAssertion: token.text };
    try {
      const clientAssertion = trimmed(decodeText(await loadFile(token.file, LIMITS.keyFileBytes)));
      if (!clientAssertion) throw new Error('it is empty');
      return { clientAssertion };
    } catch (error) {
      const remedy = 'Check oidc_token_file_path, ARM_OIDC_TOKEN_FILE_PATH or AZURE_FEDERATED_TOKEN_FILE.';
      throw noAzureCredentials(`The file of the OIDC token cannot be read: ${messageOf(error)}.`, remedy);
    }
  }
  const [method, field] = proof.type === 'GitHub Actions' ? ['GET', 'value'] : ['POST', 'oidcToken'];
  const headers = {
    authorization: `Bearer ${proof.bearer}`,
    accept: 'application/json',
    'content-type': 'application/json',
  };
  const { status, body } = await transport.request({ url: new URL(proof.url), method, headers }, attempt);
  const clientAssertion = stringOrEmpty(objectIn(body)[field]);
  if (clientAssertion) return { clientAssertion };
  throw noAzureCredentials(
    `${proof.type} gave this job no OIDC token (status ${status}).`,
    'On GitHub, the job needs "id-token: write". On Azure Pipelines, set SYSTEM_ACCESSTOKEN and ' +
      'ado_pipeline_service_connection_id, and let the pipeline use that connection.',
    status,
  );
}
