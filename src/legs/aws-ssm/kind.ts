import { parseDuration } from '../../model/duration.ts';
import type { Attributes } from '../../model/schema.ts';
import {
  AWS_ATTRIBUTES,
  AWS_RECORDED,
  awsPortKey,
  instanceName,
  validateAwsBlock,
} from '../aws/attributes.ts';
import { matching } from '../cloud/attributes.ts';
import { awsSecrets, awsSpec } from '../aws/spec.ts';
import type { LegKind } from '../kind.ts';
import { AWS_SSM, DEFAULT_KEEPALIVE_MS, type SsmSpec } from './spec.ts';

const BLOCK = 'aws_ssm';

const ATTRIBUTES = {
  ...AWS_ATTRIBUTES,
  instance_id: {
    type: 'string',
    presence: 'optional',
    check: matching(
      /^(m?i-[\da-f]{8,17}|ecs:[\w-]+)$/,
      'Give the id of an instance, such as "i-0123456789abcdef0", or "mi-…" or "ecs:CLUSTER_TASK_RUNTIME".',
    ),
    description: 'The instance, a managed node (`mi-…`), or an ECS container (`ecs:CLUSTER_TASK_RUNTIME`).',
  },
  document: {
    type: 'string',
    presence: 'optional',
    check: matching(/^[\w.:/-]{3,128}$/, 'Give the name or the ARN of a session document.'),
    description: "A session document of your own, in place of AWS's. It must forward to the target.",
  },
  reason: {
    type: 'string',
    presence: 'optional',
    check: matching(/^.{1,256}$/u, 'Give one line of at most 256 characters.'),
    description: "The session's reason, for the audit trail.",
  },
} as const satisfies Attributes;

export const awsSsmKind: LegKind<SsmSpec, typeof ATTRIBUTES> = {
  name: AWS_SSM,
  supports: { anyHost: true, halfClose: false },
  block: {
    name: BLOCK,
    description:
      'Goes through AWS Systems Manager: by itself for `jumphost_ssm`, and as the way to the first hop for SSH.',
    attributes: ATTRIBUTES,
    recorded: [...AWS_RECORDED, 'document', 'reason'],
    // Without its key, a dial would fall back on other credentials, which may be another account's.
    credentials: [],
    validate: (draft) => validateAwsBlock(BLOCK, draft),
    portKey: awsPortKey,
    sshHostname: instanceName,
    resolve: (written, context) => ({
      kind: AWS_SSM,
      ...awsSpec(BLOCK, written, context),
      document: written.document || undefined,
      reason: written.reason || undefined,
      keepaliveMs: parseDuration(context.settings.keepalive_interval ?? '') ?? DEFAULT_KEEPALIVE_MS,
    }),
  },
  secrets: awsSecrets,
  load: async (spec, context) => (await import('./leg.ts')).ssmLeg(spec, context),
};
