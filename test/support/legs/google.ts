import type { BastionSettings } from '../../../src/model/bastion-settings.ts';
import type { Route } from '../../../src/model/route.ts';
import { resolveRoute } from '../../../src/settings/resolve-route.ts';
import { PLACE, startGoogle } from '../google.ts';
import { machineWith } from '../machine.ts';
import type { StartLegRig } from './rig.ts';

const secret = 'a-well-kept-secret';

export const iapRig: StartLegRig = async (port) => {
  const { keyEnv, wire, relay } = await startGoogle();
  const route = (more: object = {}): Promise<Route> => {
    const settings = { gcp_iap: { ...PLACE, ...more } } as BastionSettings;
    return resolveRoute(settings, 'bastion', machineWith({}, keyEnv), { lastLeg: 'gcp-iap' });
  };
  return {
    route: await route(),
    target: { host: 'localhost', port },
    wire,
    cut: () => relay.endSessions(),
    failing: { route: await route({ access_token: secret }), secret },
  };
};
