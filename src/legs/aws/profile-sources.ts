// Which source of credentials counts, where a profile has several.
import type { Profiles, Section } from './profiles.ts';
import type { SettingName } from './shared-file.ts';

const HASHICORP_ORDER = [
  'source_profile',
  'keys',
  'keys in a config file',
  'credential_source',
  'web_identity_token_file',
  'sso',
  'login_session',
  'credential_process',
] as const;

export type CredentialSource = (typeof HASHICORP_ORDER)[number];

const CLI_ORDER: readonly CredentialSource[] = [
  'web_identity_token_file',
  'credential_source',
  'source_profile',
  'sso',
  'keys',
  'login_session',
  'credential_process',
  'keys in a config file',
];

/** Any one of its settings gives a profile that source. */
const SETTINGS: Readonly<Record<CredentialSource, readonly SettingName[]>> = {
  source_profile: ['source_profile'],
  keys: ['aws_access_key_id', 'aws_secret_access_key'],
  'keys in a config file': ['aws_access_key_id', 'aws_secret_access_key'],
  credential_source: ['credential_source'],
  web_identity_token_file: ['web_identity_token_file'],
  sso: ['sso_account_id', 'sso_role_name'],
  login_session: ['login_session'],
  credential_process: ['credential_process'],
};

const FOR_A_ROLE = ['source_profile', 'credential_source', 'web_identity_token_file'] as const;

export interface ProfileLogin {
  readonly source: CredentialSource | undefined;
  /** Whether the profile's role, if it has one, is assumed with what the source gives. */
  readonly takesRole: boolean;
}

/** As in hashicorp/aws, or as in the AWS CLI if hashicorp/aws cannot follow. `children` led here by `source_profile`. */
export function profileLogin(
  profile: Section,
  children: readonly Section[],
  profiles: Profiles,
): ProfileLogin {
  const isAsCli = [profile, ...children].some((one) => isBeyondHashicorp(one, profiles));
  const sources = sourcesIn(profile, isAsCli ? CLI_ORDER : HASHICORP_ORDER, profiles);
  const keys = children.length > 0 ? sources.find(isKeys) : undefined;
  // A profile that is its own source has its role assumed only once.
  const isAgain = children.some(({ name }) => name === profile.name);
  if (keys && isAsCli) return { source: sources.find((one) => !needsRole(one)), takesRole: false };
  const source = keys ?? sources.find((one) => !(isAgain && one === 'source_profile'));
  return { source, takesRole: !isAgain && source !== 'web_identity_token_file' };
}

function isKeys(source: CredentialSource): boolean {
  return source === 'keys' || source === 'keys in a config file';
}

function needsRole(source: CredentialSource): boolean {
  return source === 'source_profile' || source === 'credential_source';
}

function sourcesIn(
  profile: Section,
  order: readonly CredentialSource[],
  profiles: Profiles,
): CredentialSource[] {
  const isInConfig = profiles.configFiles.includes(profile.fileOf('aws_access_key_id') ?? '');
  return order
    .filter((source) => SETTINGS[source].some((name) => profile.get(name)))
    .filter((source) => source !== (isInConfig ? 'keys' : 'keys in a config file'))
    .filter((source) => !needsRole(source) || profile.get('role_arn'));
}

/** hashicorp/aws refuses the profile, or does not see the lines that would decide. */
function isBeyondHashicorp(profile: Section, profiles: Profiles): boolean {
  const has = (name: SettingName): boolean => profile.get(name) !== undefined;
  const forRole = FOR_A_ROLE.filter(has).length;
  if (forRole + Number(has('credential_process')) > 1 || (forRole > 0 && !has('role_arn'))) return true;
  const session = profiles.find('sso-session', profile.get('sso_session') ?? '');
  if (has('sso_session') && (!session || session.isOnlyForCli('sso_start_url'))) return true;
  const [best] = sourcesIn(profile, HASHICORP_ORDER, profiles);
  return ['role_arn' as const, ...(best ? SETTINGS[best] : [])].some((name) => profile.isOnlyForCli(name));
}
