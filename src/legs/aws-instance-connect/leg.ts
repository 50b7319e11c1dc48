import type { Attempt } from '../../dial/attempt.ts';
import type { Leg, LegContext } from '../../dial/leg.ts';
import type { Stream } from '../../dial/link.ts';
import { formatTarget, type Target } from '../../model/address.ts';
import type { Problem } from '../../model/problem.ts';
import { batchWrites } from '../../net/batch-writes.ts';
import { Account } from '../aws/account.ts';
import type { Ec2Instance } from '../aws/instances.ts';
import { WebSocketStream } from '../cloud/websocket-stream.ts';
import { type ConnectEndpoint, findEndpoint } from './endpoint.ts';
import type { InstanceConnectSpec } from './spec.ts';

/** What the AWS CLI sends at most. */
const MESSAGE_BYTES = 65_000;

/** Each connection is a WebSocket of its own, so there is nothing to close. */
export function instanceConnectLeg(spec: InstanceConnectSpec, context: LegContext): Leg {
  const openAccount = Account.opener(spec, context);
  return {
    async establish(below, attempt) {
      const account = await openAccount(below, attempt);
      const instance = await account.instances.find(attempt);
      const endpoint = await findEndpoint(account.client, spec, instance, attempt);
      const found = `${instance.id} at ${instance.address}, through ${endpoint.id}`;
      context.log(`${context.hop}: found ${found}.`);
      attempt.passed('resolve', found);
      return {
        name: context.hop,
        farEnd: account.farEnd(instance.id),
        connect: (target, connecting) => openTunnel(spec, account, endpoint, instance, target, connecting),
        close: () => Promise.resolve(),
      };
    },
  };
}

async function openTunnel(
  { maxTunnelSeconds }: InstanceConnectSpec,
  { client, instances }: Account,
  endpoint: ConnectEndpoint,
  instance: Ec2Instance,
  target: Target,
  attempt: Attempt,
): Promise<Stream> {
  if (!('host' in target)) throw new Error(`An endpoint cannot connect to ${formatTarget(target)}.`);
  const url = new URL(`wss://${endpoint.host}/openTunnel`);
  url.search = new URLSearchParams({
    instanceConnectEndpointId: endpoint.id,
    remotePort: String(target.port),
    privateIpAddress: instance.address,
    ...(maxTunnelSeconds && { maxTunnelDuration: String(maxTunnelSeconds) }),
  }).toString();
  const unreachable = (what: string): Problem => {
    instances.noteFailure(instance.id);
    return {
      code: 'unreachable',
      stage: 'connect',
      cause: `Asked for port ${target.port} of ${instance.id}, the endpoint ${endpoint.id} ${what}.`,
      remedy:
        "Check that sshd is running, and that the instance's security group admits the endpoint's. " +
        'If it is still booting, raise connect_timeout.',
      transient: true,
    };
  };
  const socket = await client.webSocket('ec2-instance-connect:OpenTunnel', url, 'query', attempt);
  const whyLost = 'It ends every tunnel after an hour.';
  const tunnel = { peer: 'endpoint', messageBytes: MESSAGE_BYTES, secrets: [], whyLost, unreachable };
  return batchWrites(new WebSocketStream(socket, tunnel));
}
