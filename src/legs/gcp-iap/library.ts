// Exchanges a federated identity for a token with Google's own library, which only such a file loads.
import { Agent } from 'node:http';
import { resolve } from 'node:path';
import { ExternalAccountAuthorizedUserClient, ExternalAccountClient, gaxios } from 'google-auth-library';
import { type Fields, fieldsOf, objectIn, stringOrEmpty } from '../cloud/json.ts';
import type { Exchange } from './grants.ts';
import type { IapSpec } from './spec.ts';

export const exchangeFederated: Exchange = async (file, spec, send) => {
  let failure: unknown;
  // All requests take the route's proxy and authorities. With an agent set, the library looks for no proxy itself.
  const transporter = new gaxios.Gaxios({
    agent: new Agent(),
    async adapter(options: gaxios.GaxiosOptionsPrepared) {
      Object.assign(options, { retry: false, retryConfig: undefined });
      const { url, method } = options;
      const request = new Request(url, { method, headers: options.headers, body: options.body });
      const sent = send({
        url,
        method,
        headers: Object.fromEntries(request.headers),
        body: await request.text(),
      });
      const body = await sent.catch((error: unknown) => Promise.reject((failure = error) as Error));
      const data = options.responseType === 'text' ? body.toString() : objectIn(body);
      return Object.assign(new Response(), { data: data as never, config: options });
    },
  });
  try {
    const client = clientFor(file, spec, transporter);
    const token = (await client.getAccessToken()).token ?? '';
    // Where the library does not tell, a token lasts at most an hour. One that Google refuses sooner is renewed then.
    return { token, expiration: new Date(client.credentials.expiry_date ?? Date.now() + 3_600_000) };
  } catch (error) {
    // The library wraps what `send` threw.
    throw failure ?? error;
  }
};

function clientFor(
  file: Fields,
  { external }: IapSpec,
  transporter: gaxios.Gaxios,
): Pick<ExternalAccountAuthorizedUserClient, 'credentials' | 'getAccessToken'> {
  if (file.type === 'external_account_authorized_user')
    return new ExternalAccountAuthorizedUserClient({ ...file, transporter } as never);
  const from = { ...fieldsOf(file.credential_source) };
  if (from.certificate) throw new Error('a credential_source with a certificate is not supported');
  if (from.file) from.file = resolve(external?.cwd ?? '', stringOrEmpty(from.file));
  // The library gives a program, and AWS's signature, only this process's variables. A sidecar serves one route.
  Object.assign(process.env, external?.env);
  const client = ExternalAccountClient.fromJSON({ ...file, credential_source: from, transporter } as never);
  if (!client) throw new Error('its "type" is not one of those that Google\'s tools write');
  // The exchange with STS would otherwise take a transporter of its own.
  Object.assign(fieldsOf(fieldsOf(client).stsCredential), { transporter });
  return client;
}
