import { partition } from '@aws-sdk/core/client';
import { invalidSetting } from '../../model/setting.ts';
import type { Profiles } from './profiles.ts';
import type { AwsAccess } from './spec.ts';

export type AwsService = 'ssm' | 'ec2' | 'ec2-instance-connect' | 'sts';

type Switch = 'use_fips_endpoint' | 'use_dualstack_endpoint' | 'ignore_configured_endpoint_urls';

/** A switch that is a variable, such as `AWS_USE_FIPS_ENDPOINT`, and else a setting of the profile. */
export function isOn(name: Switch, env: AwsAccess['env'], { current }: Profiles): boolean {
  return (env[`AWS_${name.toUpperCase()}`] ?? current.get(name))?.toLowerCase() === 'true';
}

/** The URL that the user has set for a service, if any. */
export function configuredEndpoint(
  service: string,
  env: AwsAccess['env'],
  profiles: Profiles,
): URL | undefined {
  if (isOn('ignore_configured_endpoint_urls', env, profiles)) return undefined;
  const { current } = profiles;
  const key = service.replaceAll('-', '_');
  const ownVariable = `AWS_ENDPOINT_URL_${key.toUpperCase()}`;
  const services = profiles.find('services', current.get('services') ?? '');
  const [origin = '', url] =
    [
      [ownVariable, env[ownVariable]],
      ['AWS_ENDPOINT_URL', env.AWS_ENDPOINT_URL],
      [`The ${services?.describe(`${key}.endpoint_url`) ?? ''}`, services?.get(`${key}.endpoint_url`)],
      [`The ${current.describe('endpoint_url')}`, current.get('endpoint_url')],
    ].find(([, value]) => value !== undefined) ?? [];
  if (url === undefined) return undefined;
  if (/^https?:\/\//i.test(url) && URL.canParse(url)) return new URL(url);
  throw invalidSetting(undefined, `${origin} does not hold a URL.`, 'Write https:// and then the host.');
}

export function endpointOf(
  service: AwsService,
  region: string,
  env: AwsAccess['env'],
  profiles: Profiles,
): URL {
  const configured = configuredEndpoint(service, env, profiles);
  if (configured) return configured;

  const { name, dnsSuffix, dualStackDnsSuffix } = partition(region);
  const isDualStack = isOn('use_dualstack_endpoint', env, profiles);
  // By AWS's rules for these services, GovCloud's usual endpoints are its FIPS ones.
  const isFipsAlready = name === 'aws-us-gov' && !isDualStack && service !== 'ec2-instance-connect';
  const fips = isOn('use_fips_endpoint', env, profiles) && !isFipsAlready ? '-fips' : '';
  return new URL(`https://${service}${fips}.${region}.${isDualStack ? dualStackDnsSuffix : dnsSuffix}`);
}
