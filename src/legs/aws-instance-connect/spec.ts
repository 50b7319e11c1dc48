import type { AwsSpec } from '../aws/spec.ts';

export const AWS_INSTANCE_CONNECT = 'aws-instance-connect';

/** An EC2 Instance Connect Endpoint. It leads to the instance itself, whatever the hop is called. */
export interface InstanceConnectSpec extends AwsSpec {
  readonly kind: typeof AWS_INSTANCE_CONNECT;
  readonly endpointId?: string;
  readonly maxTunnelSeconds?: number;
}
