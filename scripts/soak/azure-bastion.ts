import { type Azure, azureBlock, startAzure } from '../../test/support/azure.ts';
import { faultsBefore } from '../../test/support/fault-proxy.ts';
import { holdConfiguration } from '../../test/support/held-tunnels.ts';
import { waitFor } from '../../test/support/wait.ts';
import type { StartSoakRig } from './rig.ts';

const FAULTS: Record<string, (azure: Azure) => unknown> = {
  scaling: ({ bastion }) => bastion.dropConnections(),
  'revoked tokens': ({ entra }) => entra.tokens.clear(),
  'busy API': ({ bastion }) => bastion.apiFaults.push(() => [503]),
  'missing header': ({ bastion }) => bastion.upgradeFaults.push('no Upgrade header'),
  '101 then 400': ({ bastion }) => bastion.upgradeFaults.push('101 then 400'),
};

/** `jumphost_azure_bastion` on the stand-in for Azure, whose tokens last a minute. */
export const azureBastionRig: StartSoakRig = async (target) => {
  const azure = await startAzure({ ports: { 8080: target } });
  const link = await faultsBefore(azure.bastionPort);
  azure.resources.bastion.dnsName = `localhost:${link.port}`;
  azure.entra.lifetimeSeconds = 60;
  const held = await holdConfiguration(
    `data "jumphost_azure_bastion" "target" {
      port = 8080
      ${azureBlock()}
    }
    output "target" { value = data.jumphost_azure_bastion.target.local_port }`,
    ['target'],
    azure.env,
  );
  return {
    held,
    carriesHalfClose: false,
    link,
    nextFault(random) {
      const [name, injection] = random.pick(Object.entries(FAULTS));
      return {
        name,
        async inject(probe) {
          const { sessions, violations } = azure.bastion;
          const before = [...sessions.keys()];
          injection(azure);
          await probe();
          if (name === 'scaling')
            await waitFor(
              'the cut sessions to be deleted',
              () => before.some((token) => !sessions.has(token)) || before.length === 0,
            );
          if (violations.length > 0) throw new Error(`Azure would not take this: ${violations.join('; ')}`);
        },
      };
    },
  };
};
