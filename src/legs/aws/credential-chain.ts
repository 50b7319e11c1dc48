// Finds credentials in the order of hashicorp/aws, which is not that of AWS's chain for JavaScript.
import { resolve } from 'node:path';
import { LIMITS } from '../../model/limits.ts';
import { printable } from '../../system/printable.ts';
import { commandOfLine, runCredentialProcess } from './credential-process.ts';
import {
  assume,
  type AwsCredentials,
  fromConsoleLogin,
  fromContainer,
  fromInstance,
  fromSso,
  fromWebIdentity,
  type AwsCredentialSearch,
} from './credential-services.ts';
import { assumeWithMfa } from './mfa.ts';
import { noCredentials } from './problems.ts';
import { profileLogin, type CredentialSource } from './profile-sources.ts';
import type { Section } from './profiles.ts';
import type { Role } from './roles.ts';
import type { AwsAccess } from './spec.ts';

export async function findCredentials(search: AwsCredentialSearch): Promise<AwsCredentials> {
  let found = await beforeRoles(search);
  for (const role of search.access.roles) found = await assume(role, found, search);
  return found;
}

async function beforeRoles(search: AwsCredentialSearch): Promise<AwsCredentials> {
  const { webIdentity, keys, profile, env } = search.access;
  if (webIdentity) return fromWebIdentity(webIdentity, search);
  if (keys) return { ...keys, source: 'access_key' };
  if (profile === undefined) {
    const inEnvironment = fromEnvironment(env);
    if (inEnvironment) return inEnvironment;
    const { AWS_WEB_IDENTITY_TOKEN_FILE: file, AWS_ROLE_ARN: arn, AWS_ROLE_SESSION_NAME: sessionName } = env;
    if (file && !arn)
      throw noCredentials('AWS_WEB_IDENTITY_TOKEN_FILE is set, and AWS_ROLE_ARN is not.', 'Set both.');
    if (file && arn) return fromWebIdentity({ role: { arn, sessionName }, token: { file } }, search);
  }
  return fromProfile(search.profiles.current, search, []);
}

/** hashicorp/aws ignores the older name of the token, so one that is left over must not spoil a lasting key. */
function tokenFor(accessKeyId: string, token?: string, underOlderName?: string): string | undefined {
  return token ?? (accessKeyId.startsWith('AKIA') ? undefined : underOlderName);
}

function fromEnvironment(env: AwsAccess['env']): AwsCredentials | undefined {
  const accessKeyId = env.AWS_ACCESS_KEY_ID ?? env.AWS_ACCESS_KEY;
  const secretAccessKey = env.AWS_SECRET_ACCESS_KEY ?? env.AWS_SECRET_KEY;
  if (!accessKeyId || !secretAccessKey) return undefined;
  const sessionToken = tokenFor(accessKeyId, env.AWS_SESSION_TOKEN, env.AWS_SECURITY_TOKEN);
  return { accessKeyId, secretAccessKey, sessionToken, source: 'AWS_ACCESS_KEY_ID' };
}

/** `children` are the profiles that led here by `source_profile`. */
async function fromProfile(
  profile: Section,
  search: AwsCredentialSearch,
  children: readonly Section[],
): Promise<AwsCredentials> {
  const child = children.at(-1);
  const { source, takesRole } = profileLogin(profile, children, search.profiles);
  if (child && (!source || children.length > LIMITS.awsRoles)) {
    const isAgain = children.some(({ name }) => name === profile.name);
    const without = isAgain ? 'leads round in a circle' : 'names a profile that has no credentials';
    const fault = source ? `is over the limit of ${LIMITS.awsRoles} roles in a row` : without;
    throw noCredentials(`The ${child.describe('source_profile')} ${fault}.`, 'Correct it.');
  }

  const role = takesRole ? roleIn(profile) : undefined;
  const found = await fromSource(source, profile, search, children);
  if (!role) return found;
  return profile.get('mfa_serial')
    ? assumeWithMfa(role, found, profile, search)
    : assume(role, found, search);
}

function roleIn(profile: Section): Role | undefined {
  const arn = profile.get('role_arn');
  if (arn === undefined) return undefined;
  return {
    arn,
    sessionName: profile.get('role_session_name'),
    externalId: profile.get('external_id'),
    seconds: Number(profile.get('duration_seconds')) || undefined,
  };
}

async function fromSource(
  source: CredentialSource | undefined,
  profile: Section,
  search: AwsCredentialSearch,
  children: readonly Section[],
): Promise<AwsCredentials> {
  const { env, cwd = '' } = search.access;
  switch (source) {
    case 'keys':
    case 'keys in a config file':
      return keysIn(profile);
    case 'source_profile': {
      const name = profile.get(source) ?? '';
      const parent = search.profiles.find('profile', name);
      if (parent) return fromProfile(parent, search, [...children, profile]);
      const cause = `The ${profile.describe(source)} names "${printable(name)}", which does not exist.`;
      throw noCredentials(cause, 'Correct it.');
    }
    case 'web_identity_token_file': {
      const role = roleIn(profile);
      if (!role)
        throw noCredentials(`The ${profile.describe(source)} has no role_arn beside it.`, 'Add one.');
      const token = { file: resolve(cwd, profile.get(source) ?? '') };
      // AWS's clients do not apply duration_seconds to a web identity.
      return fromWebIdentity({ role: { ...role, seconds: undefined }, token }, search);
    }
    case 'credential_source':
      return fromNamedSource(profile, search);
    case 'sso':
      return fromSso(profile, search);
    case 'login_session':
      return fromConsoleLogin(profile, search);
    case 'credential_process':
      return fromProcess(profile, search);
    case undefined:
      return (env.AWS_CONTAINER_CREDENTIALS_RELATIVE_URI ?? env.AWS_CONTAINER_CREDENTIALS_FULL_URI)
        ? fromContainer(search)
        : fromInstance(search);
  }
}

function keysIn(profile: Section): AwsCredentials {
  const [accessKeyId, secretAccessKey] = [
    profile.get('aws_access_key_id'),
    profile.get('aws_secret_access_key'),
  ];
  const source = `the profile "${profile.name}"`;
  if (!accessKeyId || !secretAccessKey) {
    throw noCredentials(
      `Half of a key is in ${source}: the ${profile.describe(accessKeyId ? 'aws_access_key_id' : 'aws_secret_access_key')}.`,
      'Give it both aws_access_key_id and aws_secret_access_key.',
    );
  }
  const sessionToken = tokenFor(
    accessKeyId,
    profile.get('aws_session_token'),
    profile.get('aws_security_token'),
  );
  return { accessKeyId, secretAccessKey, sessionToken, source };
}

async function fromProcess(
  profile: Section,
  { access, secrets, attempt }: AwsCredentialSearch,
): Promise<AwsCredentials> {
  const source = `the profile "${profile.name}"`;
  const subject = `The ${profile.describe('credential_process')}, for ${source},`;
  if (!access.shell) throw noCredentials(`${subject} is newer than this run.`, 'Run it again.');
  const command = commandOfLine(access.shell, profile.get('credential_process') ?? '');
  return { ...(await runCredentialProcess(command, subject, secrets, attempt)), source };
}

async function fromNamedSource(profile: Section, search: AwsCredentialSearch): Promise<AwsCredentials> {
  const name = profile.get('credential_source');
  const subject = `The ${profile.describe('credential_source')}`;
  if (profile.get('source_profile'))
    throw noCredentials(`${subject} has a source_profile beside it.`, 'Keep one of them.');
  if (name === 'EcsContainer') return fromContainer(search);
  if (name === 'Ec2InstanceMetadata') return fromInstance(search);
  const found = name === 'Environment' ? fromEnvironment(search.access.env) : undefined;
  if (found) return found;
  throw noCredentials(
    `${subject} gave no credentials.`,
    'It must be EcsContainer, Ec2InstanceMetadata, or Environment with AWS_ACCESS_KEY_ID set.',
  );
}
