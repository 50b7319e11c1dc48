import { namesWithoutSecrets } from '../cloud/attributes.ts';
import type { LegKind } from '../kind.ts';
import { IAP_ATTRIBUTES, splitInstance, validateIap } from './attributes.ts';
import { BLOCK, GCP_IAP, type IapSpec, pathOf } from './spec.ts';

const PLACE = ['project', 'zone', 'instance', 'interface', 'region', 'network', 'dest_group'] as const;

export const gcpIapKind: LegKind<IapSpec, typeof IAP_ATTRIBUTES> = {
  name: GCP_IAP,
  supports: { anyHost: false, halfClose: false },
  block: {
    name: BLOCK,
    description:
      "Goes through Google's Identity-Aware Proxy: by itself for `jumphost_iap`, and as the way to the first hop for SSH.",
    attributes: IAP_ATTRIBUTES,
    recorded: namesWithoutSecrets(IAP_ATTRIBUTES),
    // Without its secret, a dial would fall back on another identity, such as the metadata server's.
    credentials: [],
    validate: validateIap,
    portKey: (written) => PLACE.map((name) => written[name] || null),
    sshHostname: ({ instance }) => splitInstance(instance ?? '').instance,
    keylessLogin: ({ os_login }) => (os_login ? 'os_login' : undefined),
    reachesServers: ({ dest_group }) => Boolean(dest_group),
    identify: async (written, machine) => pathOf((await import('./resolve.ts')).placeOf(written, machine)),
    resolve: async (written, context) => (await import('./resolve.ts')).resolveIap(written, context),
  },
  secrets: ({ source }) => (source && 'text' in source ? [source.text] : []),
  load: async (spec, context) => (await import('./leg.ts')).iapLeg(spec, context),
};
