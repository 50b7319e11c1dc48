// Which source of credentials counts, where a profile has several.
import type { Section } from './profiles.ts';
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

export type Source = (typeof HASHICORP_ORDER)[number];

const CLI_ORDER: readonly Source[] = [
  'web_identity_token_file',
  'credential_source',
  'source_profile',
  'sso',
  'keys',
  'login_session',
  'credential_process',
  'keys in a config file',
];

const FOR_A_ROLE = ['source_profile', 'credential_source', 'web_identity_token_file'] as const;

export function isKeys(source: Source): boolean {
  return source === 'keys' || source === 'keys in a config file';
}

/** The best first: as in hashicorp/aws, or as in the AWS CLI for a profile that hashicorp/aws refuses. */
export function sourcesOf(profile: Section, configFiles: readonly string[]): Source[] {
  const has = (name: SettingName): boolean => profile.get(name) !== undefined;
  const hasKeys = has('aws_access_key_id') || has('aws_secret_access_key');
  const isInConfig = configFiles.includes(profile.fileOf('aws_access_key_id') ?? '');
  const present: Record<Source, boolean> = {
    source_profile: has('source_profile') && has('role_arn'),
    credential_source: has('credential_source') && has('role_arn'),
    web_identity_token_file: has('web_identity_token_file'),
    keys: hasKeys && !isInConfig,
    'keys in a config file': hasKeys && isInConfig,
    sso: has('sso_account_id') || has('sso_role_name'),
    login_session: has('login_session'),
    credential_process: has('credential_process'),
  };
  const forRole = FOR_A_ROLE.filter(has).length;
  const isRefused = forRole + Number(has('credential_process')) > 1 || (forRole > 0 && !has('role_arn'));
  return (isRefused ? CLI_ORDER : HASHICORP_ORDER).filter((source) => present[source]);
}
