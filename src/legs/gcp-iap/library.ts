// Exchanges a credentials file for a token with Google's own library, which only such a file loads.
import { Agent } from 'node:http';
import { resolve } from 'node:path';
import {
  ExternalAccountAuthorizedUserClient,
  ExternalAccountClient,
  gaxios,
  JWT,
  UserRefreshClient,
} from 'google-auth-library';
import type { HttpAnswer, HttpRequest } from '../../net/http.ts';
import { type Fields, fieldsOf, objectIn, textOf } from '../cloud/json.ts';
import { DEFAULT_UNIVERSE, type IapSpec } from './spec.ts';

const USUAL_TOKEN_URL = 'https://oauth2.googleapis.com/token';

/** Rejects unless the answer is a success. */
type Send = (request: Omit<HttpRequest, 'maxBytes' | 'signal'>) => Promise<HttpAnswer>;

export interface Token {
  readonly token: string;
  readonly expiration?: Date;
}

/** Rejects with what `send` rejected with, or with a plain error about the file. */
export async function exchange(file: Fields, spec: IapSpec, scopes: string[], send: Send): Promise<Token> {
  let failure: unknown;
  // All requests take the route's proxy and authorities. With an agent set, the library looks for no proxy itself.
  const transporter = new gaxios.Gaxios({
    agent: new Agent(),
    async adapter<Data>(options: gaxios.GaxiosOptionsPrepared) {
      Object.assign(options, { retry: false, retryConfig: undefined });
      // The library ignores a file's own endpoint, which Go's honours.
      const url =
        options.url.href === USUAL_TOKEN_URL ? new URL(textOf(file.token_uri) || options.url) : options.url;
      const request = new Request(url, {
        method: options.method,
        headers: options.headers,
        body: options.body,
      });
      const headers = Object.fromEntries(request.headers);
      const { status, body } = await send({
        url,
        method: request.method,
        headers,
        body: await request.text(),
      }).catch((error: unknown) => Promise.reject((failure = error) as Error));
      const data = options.responseType === 'text' ? body.toString() : objectIn(body);
      return { status, data, config: options } as gaxios.GaxiosResponse<Data>;
    },
  });
  try {
    const client = clientFor(file, spec, { scopes, transporter });
    const token = (await client.getRequestHeaders()).get('authorization')?.replace(/^Bearer /, '') ?? '';
    // Where the library does not tell, a token lasts at most an hour. One that Google refuses sooner is renewed then.
    return {
      token,
      expiration: new Date(client.credentials.expiry_date ?? Date.now() + 3_600_000),
    };
  } catch (error) {
    throw failure ?? error;
  }
}

function clientFor(
  file: Fields,
  { universe, external }: IapSpec,
  options: { scopes: string[]; transporter: gaxios.Gaxios },
): Pick<JWT, 'credentials' | 'getRequestHeaders'> {
  if (file.type === 'service_account' || file.type === 'authorized_user') {
    const client = file.type === 'service_account' ? new JWT(options) : new UserRefreshClient(options);
    client.fromJSON(file);
    return Object.assign(client, { useJWTAccessWithScope: universe !== DEFAULT_UNIVERSE });
  }
  if (file.type === 'external_account_authorized_user') {
    return new ExternalAccountAuthorizedUserClient({ ...(file as never as object), ...options } as never);
  }
  const from = { ...fieldsOf(file.credential_source) };
  if (from.certificate) throw new Error('a credential_source with a certificate is not supported');
  if (from.file) from.file = resolve(external?.cwd ?? '', textOf(from.file));
  // The library gives a program, and AWS's signature, only this process's variables. A sidecar serves one route.
  Object.assign(process.env, external?.env);
  const client = ExternalAccountClient.fromJSON({ ...file, credential_source: from, ...options } as never);
  if (!client) throw new Error('its "type" is not one of those that Google\'s tools write');
  // The exchange with STS would otherwise take a transporter of its own.
  Object.assign(fieldsOf(fieldsOf(client).stsCredential), { transporter: options.transporter });
  return client;
}
