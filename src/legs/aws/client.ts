import { resolve } from 'node:path';
import type { Attempt } from '../../dial/attempt.ts';
import type { LegContext } from '../../dial/leg.ts';
import type { Link } from '../../dial/link.ts';
import { LIMITS } from '../../model/limits.ts';
import { invalidSetting } from '../../model/setting.ts';
import { Backoff } from '../../net/backoff.ts';
import type { HttpAnswer } from '../../net/http.ts';
import { UpgradeRefused, type WebSocket } from '../../net/websocket.ts';
import { printable } from '../../system/printable.ts';
import { checkRegion } from './attributes.ts';
import { AwsClock } from './clock.ts';
import { CredentialCache } from '../cloud/credential-cache.ts';
import { findCredentials } from './credential-chain.ts';
import { type AwsCredentials, isMetadataOff } from './credential-services.ts';
import { endpointOf, isOn, type AwsService } from './endpoints.ts';
import { type Fields, fieldsOf, objectIn, stringOrEmpty } from '../cloud/json.ts';
import { awsUnreachable, isBadCredentials, isPassing, type AwsRefusal, refused } from './problems.ts';
import { Profiles } from './profiles.ts';
import { presignedUrl, type Signatory, signedHeaders } from './signing.ts';
import type { AwsSpec } from './spec.ts';
import { Transport } from '../cloud/transport.ts';

const JSON_TARGETS = { ssm: 'AmazonSSM', 'ec2-instance-connect': 'AWSEC2InstanceConnectService' } as const;
const QUERY_VERSIONS = { ec2: '2016-11-15', sts: '2011-06-15' } as const;

type CallResult<Result> = { readonly result: Result } | Omit<AwsRefusal, 'action'>;

/** Signed requests to one region. Each is repeated while AWS throttles it, and rejects with `AwsRefused`. */
export class AwsClient {
  readonly region: string;
  readonly #spec: AwsSpec;
  readonly #context: LegContext;
  readonly #profiles: Profiles;
  readonly #transport: Transport;
  readonly #credentials: CredentialCache<AwsCredentials>;
  readonly #clock = new AwsClock();

  private constructor(spec: AwsSpec, below: Link, context: LegContext, profiles: Profiles, region: string) {
    const { access } = spec;
    const { secrets, route, person } = context;
    const clock = this.#clock;
    const ofProfile = profiles.current.get('ca_bundle');
    const transport = new Transport(below, context, {
      name: 'AWS',
      env: access.env,
      caBundle: access.caBundle ?? (ofProfile && resolve(access.cwd ?? '', ofProfile)),
      unreachable: awsUnreachable,
    });
    this.region = region;
    this.#spec = spec;
    this.#context = context;
    this.#profiles = profiles;
    this.#transport = transport;
    this.#credentials = new CredentialCache(route.connectTimeoutMs, clock, async (attempt) => {
      const search = {
        access,
        profiles: new Profiles(access),
        region,
        transport,
        clock,
        secrets,
        person,
        attempt,
      };
      const found = await findCredentials(search);
      context.log(`${context.hop}: got credentials from ${found.source}.`);
      await this.#checkAccount(found, attempt);
      return found;
    });
  }

  static async create(spec: AwsSpec, below: Link, context: LegContext): Promise<AwsClient> {
    const profiles = new Profiles(spec.access);
    return new AwsClient(spec, below, context, profiles, await findRegion(spec, profiles));
  }

  get usesFips(): boolean {
    return isOn('use_fips_endpoint', this.#spec.access.env, this.#profiles);
  }

  endpoint(service: AwsService): URL {
    return endpointOf(service, this.#regionFor(service), this.#spec.access.env, this.#profiles);
  }

  /** Where the credentials come from. */
  async caller(attempt: Attempt): Promise<string> {
    return (await this.#credentials.get(attempt)).source;
  }

  call(service: keyof typeof JSON_TARGETS, name: string, input: object, attempt: Attempt): Promise<Fields> {
    const headers = {
      'content-type': 'application/x-amz-json-1.1',
      'x-amz-target': `${JSON_TARGETS[service]}.${name}`,
    };
    return this.#send<Fields>(`${service}:${name}`, attempt, async (signatory) => {
      const { status, body } = await this.#post(service, signatory, headers, JSON.stringify(input), attempt);
      const result = objectIn(body);
      if (status === 200) return { result };
      return {
        status,
        code: stringOrEmpty(result.__type).replace(/^.*#/, ''),
        message: stringOrEmpty(result.message ?? result.Message),
      };
    });
  }

  callEc2(name: string, input: Record<string, string>, attempt: Attempt): Promise<Fields> {
    return this.#send(`ec2:${name}`, attempt, (signatory) =>
      this.#query('ec2', name, input, signatory, attempt),
    );
  }

  /** `action` is the permission that it takes, and starts with the service that it is signed for. */
  webSocket(action: string, url: URL, signIn: 'headers' | 'query', attempt: Attempt): Promise<WebSocket> {
    return this.#send<WebSocket>(action, attempt, async (signatory) => {
      const isSigned = url.searchParams.has('X-Amz-Signature');
      const target = signIn === 'query' ? await presignedUrl(signatory, url) : url;
      const headers = signIn === 'headers' && !isSigned ? await signedHeaders(signatory, 'GET', url) : {};
      try {
        return {
          result: await this.#transport.webSocket(
            target,
            { headers, maxMessageBytes: LIMITS.awsMessageBytes },
            attempt,
          ),
        };
      } catch (error) {
        if (!(error instanceof UpgradeRefused)) throw error;
        const code = /token.{0,40}expired/i.test(error.body) ? 'ExpiredToken' : '';
        return { status: error.status, code, message: error.body };
      }
    });
  }

  #regionFor(service: string): string {
    return (service === 'sts' ? this.#spec.access.stsRegion : undefined) ?? this.region;
  }

  /** Runs before new credentials are used for anything else. */
  async #checkAccount(found: AwsCredentials, attempt: Attempt): Promise<void> {
    const { block, access } = this.#spec;
    const { allowedAccounts: allowed, forbiddenAccounts: forbidden } = access;
    if (allowed.length + forbidden.length === 0) return;
    const ask = (signatory: Signatory): Promise<CallResult<Fields>> =>
      this.#query('sts', 'GetCallerIdentity', {}, signatory, attempt);
    const answer = await this.#send('sts:GetCallerIdentity', attempt, ask, found);
    const account = stringOrEmpty(fieldsOf(answer.GetCallerIdentityResult).Account);
    const isAllowed = allowed.length === 0 || allowed.includes(account);
    if (account !== '' && isAllowed && !forbidden.includes(account)) return;
    const setting = allowed.length > 0 && !isAllowed ? 'allowed_account_ids' : 'forbidden_account_ids';
    const which = account ? `the account ${printable(account, 40)}` : 'an account that AWS did not name';
    throw invalidSetting(
      [block, setting],
      `The credentials from ${found.source} are for ${which}, which \`${setting}\` rules out.`,
      'Use the profile or the role of the right account, or correct the list.',
    );
  }

  async #query(
    service: keyof typeof QUERY_VERSIONS,
    name: string,
    input: Record<string, string>,
    signatory: Signatory,
    attempt: Attempt,
  ): Promise<CallResult<Fields>> {
    const { elementsIn } = await import('./xml.ts');
    const headers = { 'content-type': 'application/x-www-form-urlencoded; charset=utf-8' };
    const form = new URLSearchParams({ Action: name, Version: QUERY_VERSIONS[service], ...input }).toString();
    const { status, body } = await this.#post(service, signatory, headers, form, attempt);
    const result = elementsIn(body);
    if (status === 200) return { result };
    const { Code, Message } = fieldsOf(fieldsOf(result.Errors ?? result).Error);
    return { status, code: stringOrEmpty(Code), message: stringOrEmpty(Message) };
  }

  async #post(
    service: AwsService,
    signatory: Signatory,
    unsigned: Record<string, string>,
    body: string,
    attempt: Attempt,
  ): Promise<HttpAnswer> {
    const url = this.endpoint(service);
    const headers = await signedHeaders(signatory, 'POST', url, unsigned, body);
    const answer = await this.#transport.request({ url, method: 'POST', headers, body }, attempt);
    this.#clock.setBy(answer);
    return answer;
  }

  /** Signs with the cached credentials, or with `uncached`. */
  async #send<Result>(
    action: string,
    attempt: Attempt,
    once: (signatory: Signatory) => Promise<CallResult<Result>>,
    uncached?: AwsCredentials,
  ): Promise<Result> {
    const [service = ''] = action.split(':');
    const backoff = new Backoff(200, 5000);
    let rejected: AwsCredentials | undefined;
    let isTimeCorrected = false;
    for (;;) {
      const keys = uncached ?? (await this.#credentials.get(attempt));
      const { offsetMs } = this.#clock;
      const signingDate = new Date(this.#clock.now());
      const outcome = await once({ keys, region: this.#regionFor(service), service, signingDate });
      if ('result' in outcome) return outcome.result;

      const refusal = { action, ...outcome };
      const error = refused(refusal, keys.source, [...this.#context.secrets, keys.sessionToken ?? '']);
      if (!isTimeCorrected && this.#clock.hasMovedFrom(offsetMs)) {
        isTimeCorrected = true;
        const seconds = Math.round(this.#clock.offsetMs / 1000);
        this.#context.log(
          `${this.#context.hop}: signing again, as AWS's clock is ${seconds} s from this machine's.`,
        );
      } else if (isBadCredentials(refusal)) {
        this.#credentials.drop(keys);
        if (rejected) throw error;
        rejected = keys;
      } else if (isPassing(refusal)) {
        this.#context.log(`${this.#context.hop}: trying again. ${error.problem.cause}`);
        attempt.waitFor(() => error.problem);
        await backoff.pause(attempt.signal);
      } else throw error;
    }
  }
}

async function findRegion({ access, block }: AwsSpec, profiles: Profiles): Promise<string> {
  const { env } = access;
  const region =
    access.region ??
    env.AWS_REGION ??
    env.AWS_DEFAULT_REGION ??
    profiles.current.get('region') ??
    (isMetadataOff(env)
      ? undefined
      : await (await import('./sdk.ts')).regionOfThisInstance(access, profiles));
  if (region && !checkRegion(region)) return region;
  const origin =
    region === profiles.current.get('region') ? `, the ${profiles.current.describe('region')},` : '';
  const cause = region
    ? `"${printable(region)}"${origin} is not the name of an AWS region.`
    : 'No AWS region is set.';
  throw invalidSetting(
    [block, 'region'],
    cause,
    "Set `region`, AWS_REGION or the profile's region, such as eu-west-1.",
  );
}
