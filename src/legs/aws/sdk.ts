// The sources of credentials that AWS's own packages fetch. Static keys load none of this.
import { createHash } from 'node:crypto';
import { statSync } from 'node:fs';
import { homedir } from 'node:os';
import { join } from 'node:path';
import {
  fromHttp,
  fromInstanceMetadata,
  fromLoginCredentials,
  fromSSO,
  fromTemporaryCredentials,
  fromWebToken,
} from '@aws-sdk/credential-providers';
import {
  externalDataInterceptor,
  getSSOTokenFilepath,
  NODE_REGION_CONFIG_OPTIONS,
} from '@smithy/core/config';
import type { AwsCredentialIdentity, HttpRequest, HttpResponse } from '@smithy/types';
import { LIMITS } from '../../model/limits.ts';
import type { HttpAnswer } from '../../net/http.ts';
import type { AwsClock } from './clock.ts';
import { configuredEndpoint, isOn } from './endpoints.ts';
import type { Profiles } from './profiles.ts';
import type { Role } from './roles.ts';
import type { AwsAccess, AwsKeys } from './spec.ts';

export interface SdkContext {
  readonly access: AwsAccess;
  readonly profiles: Profiles;
  readonly region: string;
  readonly clock: AwsClock;
  send(request: {
    url: URL;
    method: string;
    headers: Record<string, string>;
    body?: string;
  }): Promise<HttpAnswer>;
}

interface SsoLogin {
  readonly ssoSession?: string;
  readonly ssoStartUrl: string;
  readonly ssoRegion: string;
  readonly ssoAccountId: string;
  readonly ssoRoleName: string;
}

const DEFAULT_SESSION_NAME = 'jumphost';
const LENT_FILE = 'the settings that jumphost has read';
const OF_METADATA = [
  'ec2_metadata_service_endpoint',
  'ec2_metadata_service_endpoint_mode',
  'ec2_metadata_v1_disabled',
] as const;

/**
 * The SDK takes some settings only from `process.env` and from files, and its parser misreads files that the AWS CLI
 * reads. So it never sees the user's: it gets one in memory, whose default profile ends with `lines`.
 * A sidecar starts with no environment and serves one route. On the command line these are the process's own values.
 */
function lendSettings({ env }: AwsAccess, profiles: Profiles, lines: readonly string[] = []): void {
  const endpoints = ['sso', 'sso_oidc', 'signin'].flatMap((service) => {
    const url = configuredEndpoint(service, env, profiles);
    return url ? [`${service} =`, `  endpoint_url = ${url.href}`] : [];
  });
  const text = [
    ...(endpoints.length > 0
      ? ['[services own]', ...endpoints, '[default]', 'services = own']
      : ['[default]']),
    ...OF_METADATA.map((name) => `${name} = ${profiles.current.get(name) ?? ''}`),
    ...lines,
  ];
  externalDataInterceptor.interceptFile(LENT_FILE, text.join('\n'));
  Object.assign(process.env, env, {
    AWS_CONFIG_FILE: LENT_FILE,
    AWS_SHARED_CREDENTIALS_FILE: LENT_FILE,
    AWS_PROFILE: 'default',
    AWS_IGNORE_CONFIGURED_ENDPOINT_URLS: String(isOn('ignore_configured_endpoint_urls', env, profiles)),
  });
}

/** The SDK would read and parse a cached login of any size. */
function refuseIfLarge(file: string): void {
  if ((statSync(file, { throwIfNoEntry: false })?.size ?? 0) > LIMITS.keyFileBytes)
    throw new Error(`${file} is over the limit of ${LIMITS.keyFileBytes / 2 ** 20} MiB`);
}

export async function regionOfThisInstance(
  access: AwsAccess,
  profiles: Profiles,
): Promise<string | undefined> {
  lendSettings(access, profiles);
  try {
    return await (NODE_REGION_CONFIG_OPTIONS.default as () => Promise<string>)();
  } catch {
    return undefined;
  }
}

export class Sdk {
  readonly #surroundings: SdkContext;
  /** Sends the SDK's requests our way, so that the proxy, the authorities and the time limit apply to them. */
  readonly #requestHandler = {
    handle: async (request: HttpRequest): Promise<{ response: HttpResponse }> => {
      const { protocol, hostname, port, path, query = {}, method, headers } = request;
      const url = new URL(`${protocol}//${hostname}${port ? `:${port}` : ''}${path}`);
      url.search = new URLSearchParams(query as Record<string, string>).toString();
      const answer = await this.#surroundings.send({ url, method, headers, body: request.body as string });
      const { status: statusCode, body } = answer;
      return { response: { statusCode, headers: answer.headers as Record<string, string>, body } };
    },
  };

  constructor(context: SdkContext) {
    this.#surroundings = context;
    this.#lend([]);
  }

  assumeRole(masterCredentials: AwsKeys, role: Role): Promise<AwsCredentialIdentity> {
    const params = {
      RoleArn: role.arn,
      RoleSessionName: role.sessionName ?? DEFAULT_SESSION_NAME,
      ExternalId: role.externalId,
      DurationSeconds: role.seconds,
      SourceIdentity: role.sourceIdentity,
      Policy: role.policy,
      PolicyArns: role.policyArns?.map((arn) => ({ arn })),
      Tags: role.tags?.map(([Key, Value]) => ({ Key, Value })),
      TransitiveTagKeys: role.transitiveTagKeys?.slice(),
      SerialNumber: role.mfa?.serial,
    };
    const mfaCodeProvider = (): Promise<string> => Promise.resolve(role.mfa?.code ?? '');
    return fromTemporaryCredentials({
      masterCredentials,
      params,
      mfaCodeProvider,
      clientConfig: this.#stsConfig,
    })();
  }

  webIdentity(webIdentityToken: string, role: Role): Promise<AwsCredentialIdentity> {
    return fromWebToken({
      webIdentityToken,
      roleArn: role.arn,
      roleSessionName: role.sessionName ?? DEFAULT_SESSION_NAME,
      durationSeconds: role.seconds,
      policy: role.policy,
      policyArns: role.policyArns?.map((arn) => ({ arn })),
      clientConfig: this.#stsConfig,
    })();
  }

  sso(login: SsoLogin): Promise<AwsCredentialIdentity> {
    const { ssoSession = '', ssoStartUrl, ssoRegion } = login;
    // With a dot, as the SDK names such a section once it is read, the name may hold any character.
    const session = [
      `[sso-session.${ssoSession}]`,
      `sso_start_url = ${ssoStartUrl}`,
      `sso_region = ${ssoRegion}`,
    ];
    this.#lend([`sso_session = ${ssoSession}`, ...session]);
    refuseIfLarge(getSSOTokenFilepath(ssoSession || ssoStartUrl));
    return fromSSO({ ...login, clientConfig: this.#configFor('sso', 'sso_oidc') })();
  }

  consoleLogin(session: string): Promise<AwsCredentialIdentity> {
    const { access, region } = this.#surroundings;
    const folder = access.env.AWS_LOGIN_CACHE_DIRECTORY ?? join(homedir(), '.aws', 'login', 'cache');
    refuseIfLarge(join(folder, `${createHash('sha256').update(session).digest('hex')}.json`));
    this.#lend([`login_session = ${session}`, `region = ${region}`]);
    return fromLoginCredentials({ clientConfig: { ...this.#configFor('signin'), region } })();
  }

  container(): Promise<AwsCredentialIdentity> {
    return fromHttp({ timeout: 2000, maxRetries: 1 })();
  }

  instance(): Promise<AwsCredentialIdentity> {
    return fromInstanceMetadata({ timeout: 1000, maxRetries: 1 })();
  }

  #lend(lines: readonly string[]): void {
    lendSettings(this.#surroundings.access, this.#surroundings.profiles, lines);
  }

  /** The SDK refuses FIPS and dual-stack beside an endpoint of the user's. The mode "auto" would ask instance metadata. */
  #configFor(...services: string[]): object {
    const { access, profiles } = this.#surroundings;
    const isUsual = services.every((service) => !configuredEndpoint(service, access.env, profiles));
    return {
      requestHandler: this.#requestHandler,
      defaultsMode: 'standard',
      useFipsEndpoint: isUsual && isOn('use_fips_endpoint', access.env, profiles),
      useDualstackEndpoint: isUsual && isOn('use_dualstack_endpoint', access.env, profiles),
    };
  }

  get #stsConfig(): object {
    const { access, profiles, clock } = this.#surroundings;
    const region = access.stsRegion ?? this.#surroundings.region;
    return {
      ...this.#configFor('sts'),
      region,
      endpoint: configuredEndpoint('sts', access.env, profiles)?.href,
      systemClockOffset: clock.offsetMs,
    };
  }
}
