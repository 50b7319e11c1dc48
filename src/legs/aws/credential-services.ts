// The credentials that a service hands out, and what to say if it does not.
import type { Attempt } from '../../dial/attempt.ts';
import type { Person } from '../../dial/person.ts';
import { LIMITS } from '../../model/limits.ts';
import { JumphostError, messageOf } from '../../model/problem.ts';
import { readTextFile } from '../../system/text-file.ts';
import type { AwsClock } from './clock.ts';
import { quoted } from '../../system/redact.ts';
import { fieldsOf } from '../cloud/json.ts';
import { isPassing, noCredentials, refused } from './problems.ts';
import type { Profiles, Section } from './profiles.ts';
import type { Role, WebIdentity } from './roles.ts';
import type { Sdk } from './sdk.ts';
import type { SettingName } from './shared-file.ts';
import type { AwsAccess, AwsKeys } from './spec.ts';
import type { Transport } from '../cloud/transport.ts';

export interface AwsCredentials extends AwsKeys {
  readonly expiration?: Date;
  /** Completes "the credentials from ...". */
  readonly source: string;
}

export interface AwsCredentialSearch {
  readonly access: AwsAccess;
  readonly profiles: Profiles;
  readonly region: string;
  readonly transport: Transport;
  readonly clock: AwsClock;
  readonly secrets: readonly string[];
  readonly person: Person;
  readonly attempt: Attempt;
}

export function fromSso(profile: Section, search: AwsCredentialSearch): Promise<AwsCredentials> {
  const ssoSession = profile.get('sso_session');
  const session = ssoSession === undefined ? undefined : search.profiles.find('sso-session', ssoSession);
  if (ssoSession !== undefined && !session) {
    const cause = `The ${profile.describe('sso_session')} names a session that is in no config file.`;
    throw noCredentials(cause, 'Correct it, or run: aws configure sso');
  }
  const required = (name: SettingName): string => {
    const [own, shared] = [profile.get(name), session?.get(name)];
    if (own && shared && own !== shared)
      throw noCredentials(`The ${profile.describe(name)} differs from its session's.`, 'Keep one of them.');
    const value = own ?? shared;
    if (value) return value;
    const present = profile.describe(profile.get('sso_account_id') ? 'sso_account_id' : 'sso_role_name');
    throw noCredentials(`The ${present} has no ${name} beside it.`, 'Add it, or run: aws configure sso');
  };
  const login = {
    ssoSession,
    ssoStartUrl: required('sso_start_url'),
    ssoRegion: required('sso_region'),
    ssoAccountId: required('sso_account_id'),
    ssoRoleName: required('sso_role_name'),
  };
  const remedy = `Run: aws sso login --profile ${asArgument(profile.name)}`;
  return fromSdk(`the profile "${profile.name}"`, remedy, search, (sdk) => sdk.sso(login));
}

export function fromConsoleLogin(profile: Section, search: AwsCredentialSearch): Promise<AwsCredentials> {
  const session = profile.get('login_session') ?? '';
  const remedy = `Run: aws login --profile ${asArgument(profile.name)}`;
  return fromSdk(`the profile "${profile.name}"`, remedy, search, (sdk) => sdk.consoleLogin(session));
}

/** A profile's name as it is typed in a shell. */
export function asArgument(name: string): string {
  return /^[\w@+.:/=-]+$/.test(name) ? name : `'${name.replaceAll("'", "'\\''")}'`;
}

export function fromContainer(search: AwsCredentialSearch): Promise<AwsCredentials> {
  const remedy = 'Check the AWS_CONTAINER_ variables, and that the task or pod has a role.';
  return fromSdk("the container's role", remedy, search, (sdk) => sdk.container());
}

export function isMetadataOff(env: AwsAccess['env']): boolean {
  return env.AWS_EC2_METADATA_DISABLED?.toLowerCase() === 'true';
}

export async function fromInstance(search: AwsCredentialSearch): Promise<AwsCredentials> {
  const { current } = search.profiles;
  const lack = current.get('role_arn')
    ? `The ${current.describe('role_arn')} has no credentials to be assumed with`
    : `There are none in the environment or the profile "${current.name}"`;
  const none = (metadata: string): JumphostError =>
    noCredentials(
      `${lack}, and instance metadata ${metadata}.`,
      'Set `profile` or AWS_PROFILE, or give a key in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.',
    );
  if (isMetadataOff(search.access.env)) throw none('is turned off');
  return fromSdk("this instance's role", '', search, (sdk) => sdk.instance()).catch(() => {
    throw none('gave none');
  });
}

export function fromWebIdentity(
  { role, token }: WebIdentity,
  search: AwsCredentialSearch,
): Promise<AwsCredentials> {
  const text = typeof token === 'string' ? token : readToken(token.file);
  const remedy = "Check the token, and that the role's trust policy allows sts:AssumeRoleWithWebIdentity.";
  const secrets = [...search.secrets, text.trim()];
  return fromSdk(`the role ${role.arn}`, remedy, { ...search, secrets }, (sdk) =>
    sdk.webIdentity(text, role),
  );
}

function readToken(file: string): string {
  try {
    return readTextFile(file, LIMITS.keyFileBytes);
  } catch (error) {
    const cause = `The web identity token in ${file} cannot be read: ${messageOf(error)}.`;
    throw noCredentials(cause, 'Check web_identity_token_file and AWS_WEB_IDENTITY_TOKEN_FILE.');
  }
}

export function assume(
  role: Role,
  caller: AwsCredentials,
  search: AwsCredentialSearch,
): Promise<AwsCredentials> {
  return fromSdk(`the role ${role.arn}`, "Check the role's ARN and trust policy.", search, async (sdk) => {
    try {
      return await sdk.assumeRole(caller, role);
    } catch (error) {
      const status = Number(fieldsOf(fieldsOf(error).$metadata).httpStatusCode ?? 0);
      if (!status) throw error;
      const refusal = {
        action: 'sts:AssumeRole',
        status,
        code: (error as Error).name,
        message: messageOf(error),
      };
      throw refused(refusal, caller.source, [...search.secrets, caller.sessionToken ?? '']);
    }
  });
}

async function fromSdk(
  source: string,
  remedy: string,
  { access, profiles, region, transport, clock, secrets, attempt }: AwsCredentialSearch,
  fetch: (sdk: Sdk) => Promise<Omit<AwsCredentials, 'source'>>,
): Promise<AwsCredentials> {
  // The SDK wraps some errors as text, which would pass an outage off as an expired login.
  const last: { failure?: JumphostError; status: number } = { status: 0 };
  const sdk = new (await import('./sdk.ts')).Sdk({
    access,
    profiles,
    region,
    clock,
    async send(request) {
      try {
        const answer = await transport.request(request, attempt);
        clock.setBy(answer);
        last.status = answer.status;
        return answer;
      } catch (error) {
        if (error instanceof JumphostError) last.failure = error;
        throw error;
      }
    },
  });
  attempt.waitFor(() => noCredentials(`No credentials came from ${source} in time.`, remedy).problem);
  try {
    const { accessKeyId, secretAccessKey, sessionToken, expiration } = await attempt.until(fetch(sdk));
    return { accessKeyId, secretAccessKey, sessionToken, expiration, source };
  } catch (error) {
    if (error instanceof JumphostError || attempt.signal.aborted) throw error;
    if (last.failure) throw last.failure;
    const message = messageOf(error);
    const transient = isPassing({ action: '', status: last.status, code: (error as Error).name, message });
    const cause = `No credentials came from ${source}: ${quoted(message, secrets)}.`;
    throw noCredentials(cause, transient ? 'Try again, or raise connect_timeout.' : remedy, transient);
  }
}
