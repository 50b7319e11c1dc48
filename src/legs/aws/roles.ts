// The roles that a block names, as plain values for the sidecar.
import { parseDuration } from '../../model/duration.ts';
import { invalidSetting } from '../../model/setting.ts';
import type { Machine } from '../../system/machine.ts';
import type { Written } from '../kind.ts';
import type { AwsWritten } from './attributes.ts';
import { givenAwsPath } from './paths.ts';
import type { ASSUME_ROLE } from './role-attributes.ts';

export interface Role {
  readonly arn: string;
  readonly sessionName?: string;
  readonly seconds?: number;
  readonly policy?: string;
  readonly policyArns?: readonly string[];
  readonly externalId?: string;
  readonly sourceIdentity?: string;
  readonly tags?: readonly (readonly [string, string])[];
  readonly transitiveTagKeys?: readonly string[];
  /** Only during a dial, and never in a route. */
  readonly mfa?: { readonly serial: string; readonly code: string };
}

export interface WebIdentity {
  readonly role: Role;
  readonly token: string | { readonly file: string };
}

/** The SDK would send an empty list as a parameter. */
function unlessEmpty<Item>(items: readonly Item[] | null | undefined): readonly Item[] | undefined {
  return items?.length ? items : undefined;
}

function roleOf(arn: string, written: Written<typeof ASSUME_ROLE>): Role {
  const ms = parseDuration(written.duration ?? '');
  return {
    arn,
    sessionName: written.session_name || undefined,
    seconds: ms && Math.round(ms / 1000),
    policy: written.policy || undefined,
    policyArns: unlessEmpty(written.policy_arns),
    externalId: written.external_id || undefined,
    sourceIdentity: written.source_identity || undefined,
    tags: unlessEmpty(Object.entries(written.tags ?? {})),
    transitiveTagKeys: unlessEmpty(written.transitive_tag_keys),
  };
}

export function rolesOf({ assume_role: blocks }: AwsWritten): Role[] {
  return (blocks ?? []).flatMap((written) => (written.role_arn ? roleOf(written.role_arn, written) : []));
}

/** A block with nothing in it counts as none, as in hashicorp/aws. */
export function webIdentityOf(
  block: string,
  { assume_role_with_web_identity: written }: AwsWritten,
  env: Readonly<Record<string, string>>,
  machine: Machine,
): WebIdentity | undefined {
  if (!written || Object.values(written).every((value) => !value?.length)) return undefined;
  const path = [block, 'assume_role_with_web_identity'];
  const arn = written.role_arn || env.AWS_ROLE_ARN;
  if (!arn) throw invalidSetting(path, 'The web identity has no role.', 'Set `role_arn` or AWS_ROLE_ARN.');
  const file =
    givenAwsPath(written.web_identity_token_file, [...path, 'web_identity_token_file'], machine) ??
    env.AWS_WEB_IDENTITY_TOKEN_FILE;
  const token = written.web_identity_token || (file && { file });
  if (!token) {
    const remedy = 'Set `web_identity_token`, `web_identity_token_file` or AWS_WEB_IDENTITY_TOKEN_FILE.';
    throw invalidSetting(path, 'The web identity has no token.', remedy);
  }
  return {
    role: roleOf(arn, { ...written, session_name: written.session_name || env.AWS_ROLE_SESSION_NAME }),
    token,
  };
}
