import type { Attempt } from '../../dial/attempt.ts';
import type { LegContext } from '../../dial/leg.ts';
import type { Link } from '../../dial/link.ts';
import { quoted } from '../../system/redact.ts';
import { CredentialCache } from '../cloud/credential-cache.ts';
import { type Fields, fieldsOf, objectIn, stringOrEmpty } from '../cloud/json.ts';
import { Transport } from '../cloud/transport.ts';
import { azureRefused, azureUnreachable } from './problems.ts';
import type { AzureBastionSpec, AzureEndpoints } from './spec.ts';
import type { AzureToken } from './token-request.ts';
import { fetchToken } from './tokens.ts';

type AzureRequest = Parameters<Transport['request']>[0];

export interface AzureAnswer {
  readonly status: number;
  readonly fields: Fields;
  /** What a refusal says, without any token. */
  readonly words: string;
}

/** Calls Azure with the caller's token, which it renews. */
export class AzureClient {
  readonly transport: Transport;
  readonly #spec: AzureBastionSpec;
  readonly #secrets: readonly string[];
  readonly #tokens: CredentialCache<AzureToken>;
  #endpoints: AzureEndpoints | undefined;

  constructor(spec: AzureBastionSpec, below: Link, context: LegContext) {
    this.transport = new Transport(below, context, {
      name: 'Azure',
      env: spec.env,
      unreachable: azureUnreachable,
    });
    this.#spec = spec;
    this.#secrets = context.secrets;
    this.#tokens = new CredentialCache(context.route.connectTimeoutMs, Date, (attempt) =>
      this.fetchToken({}, attempt),
    );
  }

  /** Resolves to where the credentials came from. */
  async logIn(attempt: Attempt): Promise<string> {
    await this.#tokens.get(attempt);
    const { credential } = this.#spec;
    return credential.type === 'application'
      ? `${credential.clientId} (${credential.proof.type})`
      : credential.type;
  }

  /** A new token, by default for the resource manager. */
  async fetchToken(
    wanted: { scope?: string; extraFields?: Record<string, string> },
    attempt: Attempt,
  ): Promise<AzureToken> {
    const endpoints = await this.#findEndpoints(attempt);
    const scope = `${endpoints.resourceManager}/.default`;
    const request = { transport: this.transport, endpoints, scope, secrets: this.#secrets, ...wanted };
    return fetchToken(this.#spec.credential, request, attempt);
  }

  /** A token that Azure refuses may have expired early, so the request is sent once more with a new one. */
  async send(requestWith: (token: string) => AzureRequest, attempt: Attempt): Promise<AzureAnswer> {
    for (let tries = 1; ; tries++) {
      const used = await this.#tokens.get(attempt);
      const { status, body } = await this.transport.request(requestWith(used.token), attempt);
      if (status === 401) this.#tokens.drop(used);
      if (status === 401 && tries === 1) continue;
      const fields = objectIn(body);
      const message = stringOrEmpty(fields.message ?? fieldsOf(fields.error).message);
      return { status, fields, words: quoted(message, [used.token, ...this.#secrets]) || `status ${status}` };
    }
  }

  /** `setting` is the one that holds the resource's id. */
  async readResource(setting: string, id: string, query: string, attempt: Attempt): Promise<Fields> {
    const url = new URL(`${(await this.#findEndpoints(attempt)).resourceManager}${id}?${query}`);
    const { status, fields, words } = await this.send(
      (token) => ({ url, headers: { authorization: `Bearer ${token}` } }),
      attempt,
    );
    if (status === 200) return fields;
    const remedy =
      status === 403
        ? 'Give the caller the role Reader on it. A new role can take some minutes to count.'
        : `Check \`${setting}\`, and that the credentials are for its tenant and its \`environment\`.`;
    throw azureRefused(setting, `Azure did not show ${id}: ${words}.`, remedy, status);
  }

  async #findEndpoints(attempt: Attempt): Promise<AzureEndpoints> {
    const { cloud } = this.#spec;
    if ('login' in cloud) return cloud;
    if (this.#endpoints) return this.#endpoints;
    const url = new URL(`https://${cloud.metadataHost}/metadata/endpoints?api-version=2022-09-01`);
    const { status, body } = await this.transport.request({ url }, attempt);
    const fields = objectIn(body);
    const endpointIn = (value: unknown): string => {
      const text = stringOrEmpty(value).replace(/\/+$/, '');
      if (text.startsWith('https://') && URL.canParse(text)) return text;
      const cause = `${url.host} did not name a cloud's HTTPS endpoints (status ${status}).`;
      throw azureRefused('metadata_host', cause, 'Check it, and ARM_METADATA_HOSTNAME.', status);
    };
    const login = endpointIn(fieldsOf(fields.authentication).loginEndpoint);
    return (this.#endpoints = { login, resourceManager: endpointIn(fields.resourceManager) });
  }
}
