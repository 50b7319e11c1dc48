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
import { AWS_INSTANCE_CONNECT, type InstanceConnectSpec } from './spec.ts';

const BLOCK = 'aws_instance_connect';

/** A bare number is seconds, as in the AWS CLI and in IAM's condition. Undefined unless AWS allows it. */
function tunnelSeconds(text: string): number | undefined {
  const seconds = /^\d+$/.test(text) ? Number(text) : (parseDuration(text) ?? 0) / 1000;
  return Number.isInteger(seconds) && seconds >= 1 && seconds <= 3600 ? seconds : undefined;
}

const ATTRIBUTES = {
  ...AWS_ATTRIBUTES,
  endpoint_id: {
    type: 'string',
    presence: 'optional',
    check: matching(/^eice-[\da-f]{8,17}$/, 'Give the id of an endpoint, such as "eice-0123456789abcdef0".'),
    description: "The endpoint. Default: that of the instance's subnet, else one of its VPC.",
  },
  max_tunnel_duration: {
    type: 'string',
    presence: 'optional',
    check: (text) =>
      text === '' || tunnelSeconds(text)
        ? undefined
        : 'Give a duration from "1s" to "1h", or a number of seconds.',
    description:
      'How long AWS keeps each tunnel, such as `30m` or `1800`, for policies that cap it. Default `1h`.',
  },
} as const satisfies Attributes;

export const awsInstanceConnectKind: LegKind<InstanceConnectSpec, typeof ATTRIBUTES> = {
  name: AWS_INSTANCE_CONNECT,
  supports: { anyHost: false, halfClose: false },
  block: {
    name: BLOCK,
    description: "Reaches SSH's first hop through an EC2 Instance Connect Endpoint.",
    attributes: ATTRIBUTES,
    recorded: [...AWS_RECORDED, 'endpoint_id', 'max_tunnel_duration'],
    credentials: [],
    validate: (draft) => validateAwsBlock(BLOCK, draft),
    portKey: awsPortKey,
    sshHostname: instanceName,
    resolve: (written, context) => ({
      kind: AWS_INSTANCE_CONNECT,
      ...awsSpec(BLOCK, written, context),
      endpointId: written.endpoint_id || undefined,
      maxTunnelSeconds: tunnelSeconds(written.max_tunnel_duration ?? ''),
    }),
  },
  secrets: awsSecrets,
  load: async (spec, context) => (await import('./leg.ts')).instanceConnectLeg(spec, context),
};
