import { JumphostError } from '../../model/problem.ts';
import type { Command, LegSpec } from '../../model/route.ts';
import { plainWordsOf } from '../../system/command-needs.ts';
import { commandInFolder, withoutIncidentals } from '../../system/commands.ts';
import { type Machine, variable } from '../../system/machine.ts';
import { absolutePath, pathsOf } from '../../system/paths.ts';
import { networkVariables } from '../cloud/network-variables.ts';
import type { ResolveContext } from '../kind.ts';
import { type AwsWritten, instanceName, sortedTags, validateAwsBlock } from './attributes.ts';
import { expandVariables, givenAwsPath } from './paths.ts';
import { readProfileNeeds } from './profile-needs.ts';
import { type Role, rolesOf, type WebIdentity, webIdentityOf } from './roles.ts';

export interface AwsKeys {
  readonly accessKeyId: string;
  readonly secretAccessKey: string;
  readonly sessionToken?: string;
}

/** Where the credentials, the region and the endpoints come from. They are looked for when dialling. */
export interface AwsAccess {
  readonly region?: string;
  /** The block's own, which unlike `AWS_PROFILE` wins over keys in the environment. */
  readonly profile?: string;
  readonly keys?: AwsKeys;
  readonly webIdentity?: WebIdentity;
  /** Assumed one after the other, with whatever was found. */
  readonly roles: readonly Role[];
  readonly stsRegion?: string;
  readonly allowedAccounts: readonly string[];
  readonly forbiddenAccounts: readonly string[];
  readonly configFiles: readonly string[];
  readonly credentialsFiles: readonly string[];
  readonly caBundle?: string;
  /** The variables that AWS's tools read, with paths made absolute, and with those that the block's switches set. */
  readonly env: Readonly<Record<string, string>>;
  /** Runs a profile's `credential_process`. It holds the run's variables, so it is set only if the profile in use has one. */
  readonly shell?: Command;
  /** Set only if that profile has a relative path, so that runs in other folders can share the route. */
  readonly cwd?: string;
}

export interface AwsSpec extends LegSpec {
  /** As in HCL, for messages. */
  readonly block: string;
  readonly access: AwsAccess;
  readonly instance: { readonly id: string } | { readonly tags: readonly (readonly [string, string])[] };
  /** What SSH's first hop is called unless `hostname` is set. */
  readonly hostname: string;
  readonly sendKey: boolean;
}

const PATH_VARIABLES = [
  'AWS_CA_BUNDLE',
  'AWS_CONFIG_FILE',
  'AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE',
  'AWS_LOGIN_CACHE_DIRECTORY',
  'AWS_SHARED_CREDENTIALS_FILE',
  'AWS_WEB_IDENTITY_TOKEN_FILE',
];

/** The AWS CLI expands `$HOME` and the like in these. */
const SHARED_FILE_VARIABLES = ['AWS_CONFIG_FILE', 'AWS_SHARED_CREDENTIALS_FILE'];

export function awsSpec(
  block: string,
  written: AwsWritten,
  { machine, settings, sshHop }: ResolveContext,
): Omit<AwsSpec, 'kind'> {
  const [problem] = validateAwsBlock(block, written);
  if (problem) throw new JumphostError(problem);
  const access = accessOf(block, written, machine, settings.command_env ?? undefined);
  const tags = sortedTags(written);
  const { instance_id: id } = written;
  return {
    name: `${block} ${id || tags.map((tag) => tag.join('=')).join(',')}`,
    isCarrier: sshHop !== undefined,
    block,
    access,
    instance: id ? { id } : { tags },
    hostname: instanceName(written),
    sendKey: written.send_key === true && sshHop !== undefined,
  };
}

export function awsSecrets({ access: { keys, webIdentity, roles, env } }: AwsSpec): string[] {
  const inEnvironment = [
    'AWS_SECRET_ACCESS_KEY',
    'AWS_SECRET_KEY',
    'AWS_SESSION_TOKEN',
    'AWS_SECURITY_TOKEN',
    'AWS_CONTAINER_AUTHORIZATION_TOKEN',
  ];
  const all = [
    keys?.secretAccessKey,
    keys?.sessionToken,
    typeof webIdentity?.token === 'string' ? webIdentity.token : undefined,
    ...roles.map(({ externalId }) => externalId),
    ...inEnvironment.map((name) => env[name]),
  ];
  return all.flatMap((secret) => secret ?? []);
}

function accessOf(
  block: string,
  written: AwsWritten,
  machine: Machine,
  extraEnv?: Command['env'],
): AwsAccess {
  const env = environmentOf(machine);
  if (written.use_fips_endpoint) env.AWS_USE_FIPS_ENDPOINT = 'true';
  if (written.use_dualstack_endpoint) env.AWS_USE_DUALSTACK_ENDPOINT = 'true';
  const files = (
    setting: 'shared_config_files' | 'shared_credentials_files',
    named: string,
    usual: string,
  ): string[] => {
    const listed = (written[setting] ?? []).flatMap(
      (path) => givenAwsPath(path, [block, setting], machine) ?? [],
    );
    const fallback = env[named] ?? (machine.home && pathsOf(machine).join(machine.home, '.aws', usual));
    return listed.length > 0 || !fallback ? listed : [fallback];
  };
  const configFiles = files('shared_config_files', 'AWS_CONFIG_FILE', 'config');
  const credentialsFiles = files('shared_credentials_files', 'AWS_SHARED_CREDENTIALS_FILE', 'credentials');
  const { access_key: accessKeyId, secret_key: secretAccessKey, token } = written;
  const keys =
    accessKeyId && secretAccessKey
      ? { accessKeyId, secretAccessKey, sessionToken: token || undefined }
      : undefined;
  const profile = written.profile || (env.AWS_PROFILE ?? env.AWS_DEFAULT_PROFILE ?? 'default');
  const { commandLines, hasRelativePath } = readProfileNeeds(
    profile,
    [...configFiles, ...credentialsFiles],
    machine,
  );
  const shell = commandInFolder('credential_process', ['/bin/sh', '-c'], machine, extraEnv);
  return {
    region: written.region || undefined,
    profile: written.profile || undefined,
    keys,
    webIdentity: webIdentityOf(block, written, env, machine),
    roles: rolesOf(written),
    stsRegion: written.sts_region || undefined,
    allowedAccounts: written.allowed_account_ids ?? [],
    forbiddenAccounts: written.forbidden_account_ids ?? [],
    configFiles,
    credentialsFiles,
    caBundle:
      givenAwsPath(written.custom_ca_bundle, [block, 'custom_ca_bundle'], machine) ?? env.AWS_CA_BUNDLE,
    env,
    shell:
      commandLines.length > 0 && !keys
        ? withoutIncidentals(
            { ...shell, label: 'credential_process' },
            commandLines.map(plainWordsOf),
            machine,
          )
        : undefined,
    cwd: hasRelativePath ? machine.cwd : undefined,
  };
}

function environmentOf(machine: Machine): Record<string, string> {
  const env: Record<string, string> = machine.home ? { HOME: machine.home } : {};
  const ofAws = Object.keys(machine.env).filter((name) => name.startsWith('AWS_'));
  for (const name of [...ofAws.sort(), ...PATH_VARIABLES]) {
    const written = variable(machine, name);
    if (written) env[name] = PATH_VARIABLES.includes(name) ? absoluteIn(name, written, machine) : written;
  }
  return { ...env, ...networkVariables(machine) };
}

/** The value of one of `PATH_VARIABLES`, as a process in another folder needs it. */
function absoluteIn(name: string, value: string, machine: Machine): string {
  const path = SHARED_FILE_VARIABLES.includes(name) ? expandVariables(value, machine) : value;
  return absolutePath(path, machine) ?? path;
}
