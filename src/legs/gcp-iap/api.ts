import type { Attempt } from '../../dial/attempt.ts';
import type { LegContext } from '../../dial/leg.ts';
import type { Link } from '../../dial/link.ts';
import type { JumphostError } from '../../model/problem.ts';
import { VERSION } from '../../model/version.ts';
import { CredentialCache } from '../cloud/credential-cache.ts';
import { type Fields, objectIn } from '../cloud/json.ts';
import { Transport } from '../cloud/transport.ts';
import { type GoogleCredentials, findCredentials } from './credentials.ts';
import { googleUnreachable, noCredentials, refused, wordsOf } from './problems.ts';
import type { IapSpec } from './spec.ts';

export interface ApiAnswer {
  readonly status: number;
  /** Undefined unless the request succeeded. */
  readonly fields?: Fields;
  /** Says who was refused, by whom and why. */
  readonly refusal: string;
}

/** Google's APIs as one caller, whose token is renewed when it is about to expire. */
export class GoogleApi {
  readonly spec: IapSpec;
  readonly transport: Transport;
  readonly credentials: CredentialCache<GoogleCredentials>;

  constructor(spec: IapSpec, below: Link, context: LegContext) {
    const transport = new Transport(below, context, {
      name: 'Google Cloud',
      env: spec.env,
      unreachable: googleUnreachable,
    });
    this.spec = spec;
    this.transport = transport;
    this.credentials = new CredentialCache(context.route.connectTimeoutMs, Date, async (attempt) => {
      const found = await findCredentials({ spec, transport, attempt });
      context.log(`${context.hop}: got credentials from ${found.origin}.`);
      return found;
    });
  }

  headersFor({ token }: GoogleCredentials): Record<string, string> {
    const { requestReason } = this.spec;
    return {
      authorization: `Bearer ${token}`,
      'user-agent': `terraform-provider-jumphost/${VERSION}`,
      ...(requestReason && { 'x-goog-request-reason': requestReason }),
    };
  }

  /** Runs `use` with a token. If that returns undefined, Google did not take the token, and a new one gets one try. */
  async withToken<Result>(
    attempt: Attempt,
    use: (credentials: GoogleCredentials) => Promise<Result | undefined>,
  ): Promise<Result> {
    for (let isRenewed = false; ; isRenewed = true) {
      const credentials = await this.credentials.get(attempt);
      const result = await use(credentials);
      if (result !== undefined) return result;
      this.credentials.drop(credentials);
      if (isRenewed) throw notAccepted(credentials);
    }
  }

  /** A GET, or a POST of `input`. A refusal that is about the request is for the caller to explain. */
  call(api: 'compute' | 'osLogin', path: string, attempt: Attempt, input?: object): Promise<ApiAnswer> {
    const url = new URL(this.spec.endpoints[api] + path);
    return this.withToken(attempt, async (credentials) => {
      const { token, origin, quotaProject } = credentials;
      const headers = {
        ...this.headersFor(credentials),
        ...(input && { 'content-type': 'application/json' }),
        ...(api === 'osLogin' && quotaProject && { 'x-goog-user-project': quotaProject }),
      };
      const request = { url, headers, method: input ? 'POST' : 'GET', body: input && JSON.stringify(input) };
      const answer = await this.transport.request(request, attempt);
      const { status } = answer;
      if (status === 401) return undefined;
      if (status === 200) return { status, fields: objectIn(answer.body), refusal: '' };
      const refusal = `${url.host} refused ${url.pathname} to the credentials from ${origin}. ${wordsOf(answer, [token])}`;
      if (![400, 403, 404].includes(status)) throw refused(refusal, status);
      return { status, refusal };
    });
  }
}

function notAccepted({ origin, expiration }: GoogleCredentials): JumphostError {
  const remedy = expiration
    ? 'Renew or correct them.'
    : 'Give a new token. One lasts an hour and cannot be renewed, so for a longer run use `credentials` in its place.';
  return noCredentials(`Google did not accept the credentials from ${origin}.`, remedy);
}
