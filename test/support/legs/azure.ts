import type { BastionSettings } from '../../../src/model/bastion-settings.ts';
import type { Route } from '../../../src/model/route.ts';
import { resolveRoute } from '../../../src/settings/resolve-route.ts';
import { BASTION_ID, startAzure, VM_ID } from '../azure.ts';
import { faultsBefore } from '../fault-proxy.ts';
import { machineWith } from '../machine.ts';
import type { StartLegRig } from './rig.ts';

const secret = 'a-wrong-secret';

export const azureBastionRig: StartLegRig = async (port) => {
  const azure = await startAzure({ ports: { 8080: port } });
  const wire = await faultsBefore(azure.bastionPort);
  azure.resources.bastion.dnsName = `localhost:${wire.port}`;
  const route = (more: object = {}): Promise<Route> => {
    const settings: object = { azure_bastion: { bastion_id: BASTION_ID, target_id: VM_ID, ...more } };
    return resolveRoute(settings as BastionSettings, 'bastion', machineWith({}, azure.env), {
      lastLeg: 'azure-bastion',
    });
  };
  return {
    route: await route(),
    target: { host: 'localhost', port: 8080 },
    wire,
    cut: () => azure.bastion.dropConnections(),
    failing: { route: await route({ client_secret: secret }), secret },
  };
};
