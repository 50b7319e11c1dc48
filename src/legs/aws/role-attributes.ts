// The blocks assume_role and assume_role_with_web_identity, as hashicorp/aws has them.
import { checkPath } from '../../model/checks.ts';
import { parseDuration } from '../../model/duration.ts';
import type { Attributes } from '../../model/schema.ts';
import { objectIn } from '../cloud/json.ts';
import { matching, matchingEach } from '../cloud/attributes.ts';

export const ROLE_ARN = /^arn:[a-z-]+:iam::(\d{12}):role\/\S+$/;

const checkName = matching(/^[\w+=,.@-]{2,64}$/, 'Give 2 to 64 letters, digits and characters of "_+=,.@-".');

function checkDuration(text: string): string | undefined {
  const minutes = (parseDuration(text) ?? 0) / 60_000;
  return text === '' || (minutes >= 15 && minutes <= 720)
    ? undefined
    : 'Give a duration from "15m" to "12h".';
}

function checkPolicy(text: string): string | undefined {
  return text === '' || 'Statement' in objectIn(text) ? undefined : 'Give an IAM policy in JSON.';
}

const OF_ANY_ROLE = {
  role_arn: {
    type: 'string',
    presence: 'optional',
    check: matching(ROLE_ARN, 'Give the ARN of a role, such as "arn:aws:iam::111122223333:role/deploy".'),
    description: 'The role. Without it, none is assumed.',
  },
  session_name: {
    type: 'string',
    presence: 'optional',
    check: checkName,
    description: "The name of the role's session. Default `jumphost`.",
  },
  duration: {
    type: 'string',
    presence: 'optional',
    check: checkDuration,
    description:
      'How long the credentials last before they are fetched again, from `15m` to `12h`. Default `1h`.',
  },
  policy: {
    type: 'string',
    presence: 'optional',
    check: checkPolicy,
    description: 'A policy in JSON that narrows what the session may do.',
  },
  policy_arns: {
    type: 'list of string',
    presence: 'optional',
    check: matchingEach(/^arn:\S+:policy\/\S+$/, 'Give the ARNs of policies.'),
    description: 'Managed policies that narrow what the session may do.',
  },
} as const satisfies Attributes;

export const ASSUME_ROLE = {
  ...OF_ANY_ROLE,
  external_id: {
    type: 'string',
    presence: 'optional',
    sensitive: true,
    description: "The external id that the role's trust policy asks for.",
  },
  source_identity: {
    type: 'string',
    presence: 'optional',
    check: checkName,
    description: 'Who is behind the session, for the audit trail.',
  },
  tags: { type: 'map of string', presence: 'optional', description: "The session's tags." },
  transitive_tag_keys: {
    type: 'list of string',
    presence: 'optional',
    description: 'Those of `tags` that pass on to the next role.',
  },
} as const satisfies Attributes;

export const WEB_IDENTITY = {
  ...OF_ANY_ROLE,
  role_arn: { ...OF_ANY_ROLE.role_arn, description: 'The role. Default: `AWS_ROLE_ARN`.' },
  session_name: {
    ...OF_ANY_ROLE.session_name,
    description: "The name of the role's session. Default: `AWS_ROLE_SESSION_NAME`, then `jumphost`.",
  },
  web_identity_token: {
    type: 'string',
    presence: 'optional',
    sensitive: true,
    description: 'A token of an OpenID Connect provider.',
  },
  web_identity_token_file: {
    type: 'string',
    presence: 'optional',
    check: checkPath,
    description: 'A file with that token, which is read each time. Default: `AWS_WEB_IDENTITY_TOKEN_FILE`.',
  },
} as const satisfies Attributes;
