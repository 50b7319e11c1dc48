import type { Attempt } from '../../dial/attempt.ts';
import { invalidSetting } from '../../model/setting.ts';
import type { AwsClient } from '../aws/client.ts';
import { describe, type Filter } from '../aws/ec2.ts';
import type { Ec2Instance } from '../aws/instances.ts';
import { stringOrEmpty } from '../cloud/json.ts';
import { noInstance } from '../aws/problems.ts';
import type { InstanceConnectSpec } from './spec.ts';

const USABLE_STATES = ['create-complete', 'update-in-progress', 'update-complete', 'update-failed'];

export interface ConnectEndpoint {
  readonly id: string;
  readonly host: string;
}

export async function findEndpoint(
  client: AwsClient,
  { block, endpointId }: InstanceConnectSpec,
  instance: Ec2Instance,
  attempt: Attempt,
): Promise<ConnectEndpoint> {
  const filters: Filter[] = [['state', ...USABLE_STATES]];
  if (!endpointId) filters.push(['vpc-id', instance.vpcId]);
  const input = endpointId ? { 'InstanceConnectEndpointId.1': endpointId } : undefined;
  const call = {
    name: 'DescribeInstanceConnectEndpoints',
    set: 'instanceConnectEndpointSet',
    input,
    filters,
  };
  const endpoints = await describe(client, call, attempt);

  const endpoint = endpoints.find(({ subnetId }) => subnetId === instance.subnetId) ?? endpoints[0];
  const host = stringOrEmpty(client.usesFips ? endpoint?.fipsDnsName : endpoint?.dnsName);
  if (!endpoint || !/^[\w.:-]+$/.test(host)) {
    const wanted = endpointId ?? `in ${instance.vpcId}, the VPC of ${instance.id},`;
    const cause = `No EC2 Instance Connect Endpoint ${wanted} is ready${client.usesFips ? ' for FIPS' : ''}.`;
    throw noInstance(block, 'endpoint_id', cause, 'Create one, or correct `endpoint_id`.');
  }
  // A tunnel is asked for by private address, which in another VPC is another machine.
  if (endpoint.vpcId !== instance.vpcId) {
    const cause = `The endpoint is not in ${instance.vpcId}, the VPC of ${instance.id}.`;
    throw invalidSetting(
      [block, 'endpoint_id'],
      cause,
      'Name an endpoint of that VPC, or leave `endpoint_id` out.',
    );
  }
  return { id: stringOrEmpty(endpoint.instanceConnectEndpointId), host };
}
