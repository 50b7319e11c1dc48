import { namesWithoutSecrets } from '../cloud/attributes.ts';
import type { LegKind } from '../kind.ts';
import { AZURE_ATTRIBUTES, leadsToCluster, sshHostnameOf, validateAzureBlock } from './attributes.ts';
import { AZURE_BASTION, type AzureBastionSpec, BLOCK } from './spec.ts';

function secretsOf({ credential }: AzureBastionSpec): string[] {
  if (credential.type !== 'application') return [];
  const { proof } = credential;
  if (proof.type === 'secret') return [proof.secret];
  if (proof.type === 'certificate') return proof.password ? [proof.password] : [];
  if (proof.type !== 'OIDC token') return [proof.bearer];
  return 'text' in proof.token ? [proof.token.text] : [];
}

export const azureBastionKind: LegKind<AzureBastionSpec, typeof AZURE_ATTRIBUTES> = {
  name: AZURE_BASTION,
  supports: { anyHost: false, halfClose: false },
  block: {
    name: BLOCK,
    description:
      'Goes through Azure Bastion: by itself for `jumphost_azure_bastion`, and as the way to the first hop for SSH.',
    attributes: AZURE_ATTRIBUTES,
    recorded: namesWithoutSecrets(AZURE_ATTRIBUTES),
    // Without its secret, a dial would fall back on another identity.
    credentials: [],
    validate: validateAzureBlock,
    // Azure ignores case in ids, and spells them differently from one call to the next.
    portKey: ({ bastion_id, target_id, target_ip }) =>
      [bastion_id, target_id || target_ip].map((id) => id?.toLowerCase() ?? null),
    sshHostname: sshHostnameOf,
    keylessLogin: ({ entra_login }) => (entra_login ? 'entra_login' : undefined),
    reachesServers: leadsToCluster,
    resolve: async (written, context) => (await import('./resolve.ts')).resolveAzureBastion(written, context),
  },
  secrets: secretsOf,
  load: async (spec, context) => (await import('./leg.ts')).azureBastionLeg(spec, context),
};
