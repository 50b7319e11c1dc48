// What the blocks aws_ssm and aws_instance_connect have in common.
import { checkPath } from '../../model/checks.ts';
import { LIMITS } from '../../model/limits.ts';
import type { Problem } from '../../model/problem.ts';
import { type Attributes, type Draft, UNKNOWN } from '../../model/schema.ts';
import type { Written } from '../kind.ts';
import { matching, matchingEach } from '../cloud/attributes.ts';
import { ASSUME_ROLE, ROLE_ARN, WEB_IDENTITY } from './role-attributes.ts';

export const EC2_INSTANCE_ID = /^i-[\da-f]{8,17}$/;

/** It becomes part of a host name. */
export const checkRegion = matching(/^[a-z]+(-[a-z]+)+-\d+$/, 'Give a region, such as "eu-west-1".');

function checkPaths(paths: readonly string[]): string | undefined {
  return paths.map(checkPath).find(Boolean);
}

const checkAccounts = matchingEach(/^\d{12}$/, 'Give ids of 12 digits in quotes, such as "111122223333".');

export const AWS_ATTRIBUTES = {
  instance_id: {
    type: 'string',
    presence: 'optional',
    check: matching(EC2_INSTANCE_ID, 'Give the id of an instance, such as "i-0123456789abcdef0".'),
    description: 'The instance.',
  },
  instance_tags: {
    type: 'map of string',
    presence: 'optional',
    description:
      'In place of `instance_id`: a running instance with all of these tags is looked up at each dial.',
  },
  region: {
    type: 'string',
    presence: 'optional',
    check: checkRegion,
    description: "The instance's region. Default: `AWS_REGION`, `AWS_DEFAULT_REGION`, then the profile's.",
  },
  profile: {
    type: 'string',
    presence: 'optional',
    description:
      'A profile of the shared files. It wins over keys in the environment. Default: `AWS_PROFILE`.',
  },
  access_key: {
    type: 'string',
    presence: 'optional',
    sensitive: true,
    description: 'An access key id. With `secret_key`, it wins over `profile` and the environment.',
  },
  secret_key: {
    type: 'string',
    presence: 'optional',
    sensitive: true,
    description: 'The secret of `access_key`.',
  },
  token: {
    type: 'string',
    presence: 'optional',
    sensitive: true,
    description: 'The session token of a temporary `access_key`.',
  },
  shared_config_files: {
    type: 'list of string',
    presence: 'optional',
    check: checkPaths,
    description: 'Later files win. Default: `AWS_CONFIG_FILE`, then `~/.aws/config`.',
  },
  shared_credentials_files: {
    type: 'list of string',
    presence: 'optional',
    check: checkPaths,
    description: 'Later files win. Default: `AWS_SHARED_CREDENTIALS_FILE`, then `~/.aws/credentials`.',
  },
  custom_ca_bundle: {
    type: 'string',
    presence: 'optional',
    check: checkPath,
    description:
      "A file of the only authorities to trust for AWS's endpoints. Default: `AWS_CA_BUNDLE`, then the profile's `ca_bundle`.",
  },
  send_key: {
    type: 'bool',
    presence: 'optional',
    description:
      'For SSH: make a key in memory, and push it with EC2 Instance Connect before each login. Default `false`.',
  },
  assume_role: {
    type: { nesting: 'blocks', attributes: ASSUME_ROLE },
    presence: 'optional',
    description: 'A role to assume with the credentials that were found. Several are assumed in their order.',
  },
  assume_role_with_web_identity: {
    type: { nesting: 'block', attributes: WEB_IDENTITY },
    presence: 'optional',
    description: 'A role to assume with a token. It wins over every other source of credentials.',
  },
  allowed_account_ids: {
    type: 'list of string',
    presence: 'optional',
    check: checkAccounts,
    description: 'The only accounts that the credentials may be for.',
  },
  forbidden_account_ids: {
    type: 'list of string',
    presence: 'optional',
    check: checkAccounts,
    description: 'Accounts that the credentials must not be for.',
  },
  sts_region: {
    type: 'string',
    presence: 'optional',
    check: checkRegion,
    description: "The region in which roles are assumed. Default: the instance's.",
  },
  use_fips_endpoint: {
    type: 'bool',
    presence: 'optional',
    description: '`true` uses FIPS endpoints. Otherwise `AWS_USE_FIPS_ENDPOINT`, then the profile, decides.',
  },
  use_dualstack_endpoint: {
    type: 'bool',
    presence: 'optional',
    description:
      '`true` uses endpoints that also have IPv6. Otherwise `AWS_USE_DUALSTACK_ENDPOINT`, then the profile, decides.',
  },
} as const satisfies Attributes;

export type AwsWritten = Written<typeof AWS_ATTRIBUTES>;

/** All but the keys, the external id and the web identity token. */
export const AWS_RECORDED = [
  'instance_id',
  'instance_tags',
  'region',
  'profile',
  'shared_config_files',
  'shared_credentials_files',
  'custom_ca_bundle',
  'send_key',
  'allowed_account_ids',
  'forbidden_account_ids',
  'sts_region',
  'use_fips_endpoint',
  'use_dualstack_endpoint',
  ...['role_arn', 'session_name', 'duration', 'policy', 'policy_arns'].flatMap((name) => [
    `assume_role.${name}`,
    `assume_role_with_web_identity.${name}`,
  ]),
  'assume_role.source_identity',
  'assume_role.tags',
  'assume_role.transitive_tag_keys',
  'assume_role_with_web_identity.web_identity_token_file',
];

/** An unknown value may yet turn out null, so it neither satisfies nor breaks a rule. */
export function validateAwsBlock(block: string, draft: Partial<Draft<typeof AWS_ATTRIBUTES>>): Problem[] {
  const isUnset = (name: keyof typeof draft): boolean => {
    const value = draft[name] ?? '';
    return typeof value === 'object' ? Object.keys(value).length === 0 : value === '';
  };
  const isSet = (name: keyof typeof draft): boolean => !isUnset(name) && draft[name] !== UNKNOWN;
  const problems: Problem[] = [];
  const report = (name: string, cause: string, remedy: string): void =>
    void problems.push({ code: 'invalid-setting', cause, remedy, bastionSetting: [block, name] });

  if (isUnset('instance_id') && isUnset('instance_tags')) {
    report('instance_id', `${block} names no instance.`, 'Set `instance_id` or `instance_tags`.');
  } else if (isSet('instance_id') && isSet('instance_tags')) {
    report('instance_tags', 'Both `instance_id` and `instance_tags` are set.', 'Keep one of them.');
  }
  const keyPart = (['access_key', 'secret_key', 'token'] as const).find(isSet);
  const missingPart = (['access_key', 'secret_key'] as const).find(isUnset);
  if (keyPart && missingPart) {
    report(keyPart, `\`${keyPart}\` is set, and \`${missingPart}\` is not.`, 'Set both, or neither.');
  }
  const id = draft.instance_id;
  if (draft.send_key === true && typeof id === 'string' && id !== '' && !EC2_INSTANCE_ID.test(id)) {
    report('send_key', 'A key can be pushed only to an EC2 instance.', 'Log in with a key of your own.');
  }
  const roles = draft.assume_role === UNKNOWN ? [] : (draft.assume_role ?? []);
  if (roles.length > LIMITS.awsRoles) {
    report('assume_role', `There are more than ${LIMITS.awsRoles} roles in a row.`, 'Assume fewer.');
  } else if (roles.length > 1 && roles.some((role) => role !== UNKNOWN && !role.role_arn)) {
    report(
      'assume_role',
      'One of several `assume_role` blocks has no `role_arn`.',
      'Set it, or leave that block out.',
    );
  }
  const web = draft.assume_role_with_web_identity;
  const tokens = web && web !== UNKNOWN ? [web.web_identity_token, web.web_identity_token_file] : [];
  if (tokens.filter((token) => token && token !== UNKNOWN).length > 1) {
    const cause = 'Both `web_identity_token` and `web_identity_token_file` are set.';
    report('assume_role_with_web_identity', cause, 'Keep one of them.');
  }
  return problems;
}

export function sortedTags({ instance_tags: tags }: AwsWritten): [string, string][] {
  return Object.entries(tags ?? {}).sort(([one], [other]) => (one < other ? -1 : 1));
}

/** Equal tags are common to accounts and regions. A profile or a role's name may differ between machines. */
export function awsPortKey(written: AwsWritten): (string | null)[] {
  if (written.instance_id) return [written.instance_id];
  const arn = written.assume_role?.at(-1)?.role_arn || written.assume_role_with_web_identity?.role_arn;
  const account = ROLE_ARN.exec(arn ?? '')?.[1];
  return [written.region || null, account ?? null, ...sortedTags(written).flat()];
}

/** The instance as a host name. One that is found by tags gets its id only at the dial. */
export function instanceName(written: AwsWritten): string {
  const name = written.instance_id || ['tagged', ...sortedTags(written).flat()].join('-');
  return name.replace(/[^\w.-]+/g, '-').slice(0, 200);
}
