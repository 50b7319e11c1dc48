import type { Command, LegSpec } from '../../model/route.ts';

export const AZURE_BASTION = 'azure-bastion';
export const BLOCK = 'azure_bastion';

/** Where one of Azure's clouds has its services. No URL ends in a slash. */
export interface AzureEndpoints {
  readonly login: string;
  readonly resourceManager: string;
}

/** A file is read at each login, since its owner may replace it during a run. */
export type TextOrFile = { readonly text: string } | { readonly file: string };

/** How an application proves itself to Entra ID. */
export type AzureProof =
  | { readonly type: 'certificate'; readonly archive: TextOrFile; readonly password: string }
  | { readonly type: 'secret'; readonly secret: string }
  | { readonly type: 'OIDC token'; readonly token: TextOrFile }
  | { readonly type: 'GitHub Actions' | 'Azure Pipelines'; readonly url: string; readonly bearer: string };

export interface AzureApplication {
  readonly type: 'application';
  readonly tenantId: string;
  readonly clientId: string;
  readonly proof: AzureProof;
}

export interface AzureCli {
  readonly type: 'Azure CLI';
  readonly command: Command;
  readonly subscription: string;
  /** Sentences on the credentials that were set only in part, and so passed over. */
  readonly passedOver: string;
}

export type AzureCredential =
  AzureApplication | AzureCli | { readonly type: 'managed identity'; readonly url: string };

/** An Azure Bastion, and the one VM, cluster or address that it is to lead to. */
export interface AzureBastionSpec extends LegSpec {
  readonly kind: typeof AZURE_BASTION;
  readonly bastionId: string;
  readonly target: { readonly id: string } | { readonly ip: string };
  /** What SSH's first hop is called unless `hostname` is set. */
  readonly hostname: string;
  readonly cloud: AzureEndpoints | { readonly metadataHost: string };
  readonly credential: AzureCredential;
  /** Set for `entra_login`: the scope for which Entra ID signs SSH keys. */
  readonly sshScope?: string;
  readonly env: Readonly<Record<string, string>>;
}

export function isCluster(id: string): boolean {
  return /\/managedClusters\/[^/]+$/i.test(id);
}

export function lastSegment(id: string): string {
  return id.slice(id.lastIndexOf('/') + 1);
}
