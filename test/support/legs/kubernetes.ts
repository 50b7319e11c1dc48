import type { BastionSettings } from '../../../src/model/bastion-settings.ts';
import type { Route } from '../../../src/model/route.ts';
import { resolveRoute } from '../../../src/settings/resolve-route.ts';
import { startCluster } from '../cluster.ts';
import { faultsBefore } from '../fault-proxy.ts';
import { machineWith } from '../machine.ts';
import type { StartLegRig } from './rig.ts';

export const kubernetesRig: StartLegRig = async (port) => {
  const cluster = await startCluster();
  await cluster.expose('target', port);
  const wire = await faultsBefore(cluster.api.port);
  const host = `https://127.0.0.1:${wire.port}`;
  const secret = 'a-well-kept-secret';
  const route = (token: string): Promise<Route> => {
    const settings = { kubernetes: { ...cluster.settings, host, token } } as BastionSettings;
    return resolveRoute(settings, 'bastion', machineWith(), { lastLeg: 'kubernetes' });
  };
  return {
    route: await route(cluster.api.token),
    target: { namespace: 'default', by: 'service', name: 'target', port: 80 },
    wire,
    cut: () => cluster.kubelet.kill(),
    failing: { route: await route(secret), secret },
  };
};
