import type { BastionSettings } from '../../../src/model/bastion-settings.ts';
import { LIMITS } from '../../../src/model/limits.ts';
import type { Route } from '../../../src/model/route.ts';
import { resolveRoute } from '../../../src/settings/resolve-route.ts';
import { type Aws, INSTANCE, startAws } from '../aws.ts';
import { faultsBefore } from '../fault-proxy.ts';
import { machineWith } from '../machine.ts';
import { routeOf, type StartLegRig } from './rig.ts';

const secret = 'a-well-kept-secret';
const WRONG_KEY = { access_key: 'AKIA-block', secret_key: secret };

function resolve(env: Aws['env'], settings: object, lastLeg?: string): Promise<Route> {
  return resolveRoute(settings as BastionSettings, 'bastion', machineWith({}, env), { lastLeg });
}

export const ssmRig: StartLegRig = async (port) => {
  const aws = await startAws();
  const wire = await faultsBefore(Number(new URL(aws.tlsUrl).port));
  const env = { ...aws.env, AWS_ENDPOINT_URL: `https://localhost:${wire.port}` };
  const route = (more: object = {}): Promise<Route> =>
    resolve(env, { aws_ssm: { instance_id: INSTANCE, ...more } }, 'aws-ssm');
  return {
    route: await route(),
    target: { host: 'localhost', port },
    wire,
    sharedBytes: LIMITS.ssmUnreadBytes / 8,
    cut: () => aws.endSessions(),
    failing: { route: await route(WRONG_KEY), secret },
  };
};

export const instanceConnectRig: StartLegRig = async (port) => {
  const aws = await startAws({ Instances: { [INSTANCE]: { Ports: { 22: port } } } });
  const wire = await faultsBefore(Number(new URL(aws.tlsUrl).port));
  await aws.set({
    Endpoints: [{ Id: 'eice-0123456789abcdef0', Subnet: 'subnet-1', DnsName: `localhost:${wire.port}` }],
  });
  const route = async (more: object = {}): Promise<Route> => {
    const { paths } = await resolve(aws.env, { aws_instance_connect: { instance_id: INSTANCE, ...more } });
    return routeOf(...paths.flat().slice(0, 1));
  };
  return {
    route: await route(),
    target: { host: INSTANCE, port: 22 },
    wire,
    cut: () => aws.stop(),
    failing: { route: await route(WRONG_KEY), secret },
  };
};
