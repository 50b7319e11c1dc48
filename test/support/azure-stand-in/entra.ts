// Entra ID's token endpoint, instance metadata, and the OIDC endpoints of GitHub Actions and Azure Pipelines.
import { constants, createHash, createPublicKey, randomUUID, verify, X509Certificate } from 'node:crypto';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { scratchFolder } from '../cleanup.ts';
import { sshKeygen } from '../keys.ts';
import type { Asked, Reply } from './http.ts';

export const TENANT = '11111111-1111-1111-1111-111111111111';
export const CLIENT = '22222222-2222-2222-2222-222222222222';
export const CLIENT_SECRET = 'a~well+kept&secret';
export const JOB_TOKEN = 'bearer-of-the-job';
export const SERVICE_CONNECTION = '44444444-4444-4444-4444-444444444444';
/** A federated token that is taken is this and the name of its source. */
export const FEDERATED = 'federated.token.of-';
const SSH_SCOPE = 'https://pas.windows.net/CheckMyAccess/Linux/.default';
const EXCHANGE = 'api://AzureADTokenExchange';

const decoded = (part = ''): Record<string, unknown> =>
  JSON.parse(Buffer.from(part, 'base64url').toString()) as Record<string, unknown>;
const encoded = (part: object): string => Buffer.from(JSON.stringify(part)).toString('base64url');

function refusal(words: string): Reply {
  return [401, { error: 'invalid_client', error_description: words }];
}

export class Entra {
  /** How each token was earned, such as `secret` or `github`. */
  readonly logins: string[] = [];
  /** Each token, with the time at which it expires. */
  readonly tokens = new Map<string, number>();
  lifetimeSeconds = 3600;
  /** The application's certificate, in PEM. */
  certificate?: string;
  ssh?: { readonly authorityFile: string; readonly principal: string };

  isValid(token: string | null | undefined): boolean {
    return Date.now() < (this.tokens.get(token ?? '') ?? 0);
  }

  issue(how: string): { access_token: string; token_type: string; expires_in: number } {
    const claims = { oid: '33333333-3333-3333-3333-333333333333', tid: TENANT, appid: CLIENT };
    const token = `${encoded({ alg: 'RS256' })}.${encoded(claims)}.${randomUUID()}`;
    this.tokens.set(token, Date.now() + this.lifetimeSeconds * 1000);
    this.logins.push(how);
    return { access_token: token, token_type: 'Bearer', expires_in: this.lifetimeSeconds };
  }

  /** Undefined if the path is not one of Entra's. `resource` is the resource manager's URL. */
  async answer(asked: Asked, resource: string): Promise<Reply | undefined> {
    const { method, url, headers } = asked;
    const query = Object.fromEntries(url.searchParams);
    const isJob = headers.authorization === `Bearer ${JOB_TOKEN}` && query.audience === EXCHANGE;
    if (url.pathname === '/github')
      return method === 'GET' && isJob && query.job === '7' ? [200, { value: `${FEDERATED}github` }] : [403];
    if (url.pathname === '/pipelines') {
      const isRight = query['api-version'] === '7.1' && query.serviceConnectionId === SERVICE_CONNECTION;
      return method === 'POST' && isJob && isRight ? [200, { oidcToken: `${FEDERATED}pipelines` }] : [403];
    }
    if (url.pathname === '/identity') {
      const isRight = query['api-version'] === '2018-02-01' && query.resource === resource;
      if (headers.metadata !== 'true' || !isRight || (query.client_id ?? CLIENT) !== CLIENT)
        return [400, { error: 'invalid_request', error_description: 'Identity not found' }];
      const expiresOn = Math.floor(Date.now() / 1000) + this.lifetimeSeconds;
      const times = { expires_in: String(this.lifetimeSeconds), expires_on: String(expiresOn) };
      return [200, { ...this.issue(query.client_id ? 'user identity' : 'system identity'), ...times }];
    }
    return url.pathname.endsWith('/oauth2/v2.0/token') ? this.#logIn(asked, resource) : undefined;
  }

  async #logIn({ method, url, form }: Asked, resource: string): Promise<Reply> {
    if (url.pathname !== `/${TENANT}/oauth2/v2.0/token`) return refusal('AADSTS90002: Tenant not found.');
    if (method !== 'POST' || form.get('grant_type') !== 'client_credentials')
      return refusal('AADSTS70003: Unsupported grant type.');
    if (form.get('client_id') !== CLIENT) return refusal('AADSTS700016: Application not found.');
    const [secret, assertion] = [form.get('client_secret'), form.get('client_assertion') ?? ''];
    let how = 'secret';
    if (secret === null) {
      if (form.get('client_assertion_type') !== 'urn:ietf:params:oauth:client-assertion-type:jwt-bearer')
        return refusal('AADSTS7000218: No client_assertion or client_secret.');
      if (assertion.startsWith(FEDERATED)) how = assertion.slice(FEDERATED.length);
      else if (this.#isSigned(assertion, url)) how = 'certificate';
      else return refusal(`AADSTS700027: The assertion ${assertion} is not valid.`);
    } else if (secret !== CLIENT_SECRET) return refusal(`AADSTS7000215: Invalid client secret ${secret}.`);

    if (form.get('scope') === SSH_SCOPE) return this.#signSshKey(form);
    return form.get('scope') === `${resource}/.default`
      ? [200, this.issue(how)]
      : refusal(`AADSTS70011: The scope ${form.get('scope') ?? ''} is not valid.`);
  }

  #isSigned(assertion: string, endpoint: URL): boolean {
    const [head, body, signature] = assertion.split('.');
    if (!this.certificate || !signature || !head?.startsWith('eyJ')) return false;
    const { publicKey, raw } = new X509Certificate(this.certificate);
    const [header, claims] = [decoded(head), decoded(body)];
    const thumbprint = (hash: string): string => createHash(hash).update(raw).digest('base64url');
    const named = String(header['x5t#S256'] ?? header.x5t ?? header.kid).replace(/=+$/, '');
    const padding = header.alg === 'PS256' ? constants.RSA_PKCS1_PSS_PADDING : constants.RSA_PKCS1_PADDING;
    return (
      [thumbprint('sha1'), thumbprint('sha256')].includes(named) &&
      claims.aud === endpoint.origin + endpoint.pathname &&
      claims.iss === CLIENT &&
      claims.sub === CLIENT &&
      Number(claims.exp) * 1000 > Date.now() &&
      verify(
        'sha256',
        Buffer.from(`${head}.${body ?? ''}`),
        { key: publicKey, padding },
        Buffer.from(signature, 'base64url'),
      )
    );
  }

  async #signSshKey(form: URLSearchParams): Promise<Reply> {
    const {
      kty,
      n = '',
      e = '',
      kid,
    } = JSON.parse(form.get('req_cnf') ?? '{}') as Partial<Record<string, string>>;
    const isRight =
      kid === form.get('key_id') &&
      kid ===
        createHash('sha256')
          .update(n + e)
          .digest('hex');
    if (!this.ssh || form.get('token_type') !== 'ssh-cert' || kty !== 'RSA' || !isRight)
      return refusal('AADSTS90023: Invalid request for an SSH certificate.');
    const file = join(scratchFolder(), 'key');
    writeFileSync(
      file,
      createPublicKey({ key: { kty, n, e }, format: 'jwk' }).export({ type: 'spki', format: 'pem' }),
    );
    writeFileSync(`${file}.pub`, await sshKeygen('-i', '-m', 'PKCS8', '-f', file));
    await sshKeygen(
      '-s',
      this.ssh.authorityFile,
      '-I',
      'entra',
      '-n',
      this.ssh.principal,
      '-V',
      '-5m:+1h',
      `${file}.pub`,
    );
    const [, certificate] = readFileSync(`${file}-cert.pub`, 'utf8').split(' ');
    return [200, { access_token: certificate, token_type: 'ssh-cert', expires_in: 3600 }];
  }
}
