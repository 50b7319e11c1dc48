import { isIP } from 'node:net';
import { checkPath } from '../../model/checks.ts';
import type { Problem } from '../../model/problem.ts';
import { type Attributes, type Draft, UNKNOWN } from '../../model/schema.ts';
import { invalidSetting } from '../../model/setting.ts';
import { matching } from '../cloud/attributes.ts';
import type { Written } from '../kind.ts';
import { BLOCK, isCluster } from './spec.ts';

/** An id becomes the path of a URL. */
const NAME = String.raw`[\p{L}\p{N}_(-][\p{L}\p{N}_.()-]*`;

function resourceId(types: string): RegExp {
  return new RegExp(`^/subscriptions/${NAME}/resourceGroups/${NAME}/providers/(${types})/${NAME}$`, 'iu');
}

const TARGET_TYPES = `Microsoft.Compute/(virtualMachineScaleSets/${NAME}/)?virtualMachines|Microsoft.ContainerService/managedClusters`;
const checkId = matching(/^\w[\w.-]*$/, 'Give an id, such as "00000000-0000-0000-0000-000000000000".');
const checkUrl = (url: string): string | undefined =>
  url === '' || (/^https?:\/\//.test(url) && URL.canParse(url)) ? undefined : 'Give an http or https URL.';

const TEXT = { type: 'string', presence: 'optional' } as const;
const SECRET = { ...TEXT, sensitive: true } as const;
const PATH = { ...TEXT, check: checkPath } as const;
const SWITCH = { type: 'bool', presence: 'optional' } as const;

export const AZURE_ATTRIBUTES = {
  bastion_id: {
    ...TEXT,
    check: matching(
      resourceId('Microsoft.Network/bastionHosts'),
      'Give the id of an azurerm_bastion_host, such as "/subscriptions/…/providers/Microsoft.Network/bastionHosts/NAME".',
    ),
    description: 'The resource id of the Azure Bastion.',
  },
  target_id: {
    ...TEXT,
    check: matching(
      resourceId(TARGET_TYPES),
      'Give the id of a VM, of an instance of a scale set or of an AKS cluster, such as "/subscriptions/…/virtualMachines/NAME".',
    ),
    description: 'The resource id of a VM, an instance of a scale set, or an AKS cluster.',
  },
  target_ip: {
    ...TEXT,
    check: (ip: string) =>
      ip === '' || isIP(ip) === 4 ? undefined : 'Give an IPv4 address, such as "10.0.0.4".',
    description: 'In place of `target_id`: an address, of which Azure allows only the ports 22 and 3389.',
  },
  entra_login: {
    ...SWITCH,
    description: 'For SSH: make a key in memory, and log in with an Entra ID certificate. Default `false`.',
  },
  environment: {
    ...TEXT,
    check: matching(
      /^(public|global|usgovernment(l4|l5)?|dod|china)$/i,
      'Write "public", "usgovernment" or "china". For another cloud, set `metadata_host` in its place.',
    ),
    description: '`public`, `usgovernment` or `china`. Default: `ARM_ENVIRONMENT`, then `public`.',
  },
  metadata_host: {
    ...TEXT,
    check: matching(/^[\w.-]+(:\d{1,5})?$/, 'Give a host alone, such as "management.azure.com".'),
    description: "A host that names the cloud's endpoints. Default: `ARM_METADATA_HOSTNAME`.",
  },
  tenant_id: { ...TEXT, check: checkId, description: "The application's tenant. Default: `ARM_TENANT_ID`." },
  client_id: {
    ...TEXT,
    check: checkId,
    description: 'The application, or a managed identity. Default: `ARM_CLIENT_ID`.',
  },
  client_id_file_path: { ...PATH, description: 'A file with that id. Default: `ARM_CLIENT_ID_FILE_PATH`.' },
  client_certificate: {
    ...SECRET,
    description: 'A PKCS#12 archive in base64. Default: `ARM_CLIENT_CERTIFICATE`.',
  },
  client_certificate_path: {
    ...PATH,
    description: 'A file with that archive. Default: `ARM_CLIENT_CERTIFICATE_PATH`.',
  },
  client_certificate_password: {
    ...SECRET,
    verbatim: true,
    description: "The archive's password. Default: `ARM_CLIENT_CERTIFICATE_PASSWORD`.",
  },
  client_secret: { ...SECRET, description: "The application's secret. Default: `ARM_CLIENT_SECRET`." },
  client_secret_file_path: {
    ...PATH,
    description: 'A file with that secret. Default: `ARM_CLIENT_SECRET_FILE_PATH`.',
  },
  use_oidc: {
    ...SWITCH,
    description: 'Log in with an OIDC token, or that of the CI job. Default: `ARM_USE_OIDC`.',
  },
  oidc_token: { ...SECRET, description: 'The OIDC token. Default: `ARM_OIDC_TOKEN`.' },
  oidc_token_file_path: {
    ...PATH,
    description: 'A file with that token. Default: `ARM_OIDC_TOKEN_FILE_PATH`.',
  },
  // It differs from job to job, so a saved plan must not record it.
  oidc_request_url: {
    ...SECRET,
    check: checkUrl,
    description: "Where a CI job gets its token. Default: `ARM_OIDC_REQUEST_URL`, then the job's own.",
  },
  oidc_request_token: {
    ...SECRET,
    description: "The bearer token for that URL. Default: `ARM_OIDC_REQUEST_TOKEN`, then the job's own.",
  },
  ado_pipeline_service_connection_id: {
    ...TEXT,
    description:
      'The service connection in Azure Pipelines. Default: `ARM_ADO_PIPELINE_SERVICE_CONNECTION_ID`.',
  },
  use_aks_workload_identity: {
    ...SWITCH,
    description: "Log in as this pod's workload identity. Default: `ARM_USE_AKS_WORKLOAD_IDENTITY`.",
  },
  use_msi: { ...SWITCH, description: "Log in as this machine's managed identity. Default: `ARM_USE_MSI`." },
  msi_endpoint: {
    ...TEXT,
    check: checkUrl,
    description:
      "Where that identity's tokens come from. Default: `ARM_MSI_ENDPOINT`, then instance metadata.",
  },
  use_cli: {
    ...SWITCH,
    description: 'With no other credentials, ask the Azure CLI. Default: `ARM_USE_CLI`, then `true`.',
  },
  subscription_id: {
    ...TEXT,
    check: checkId,
    description: "Picks the Azure CLI's account. Default: `ARM_SUBSCRIPTION_ID`, then the bastion's.",
  },
} as const satisfies Attributes;

export type AzureWritten = Written<typeof AZURE_ATTRIBUTES>;

export function validateAzureBlock(draft: Partial<Draft<typeof AZURE_ATTRIBUTES>>): Problem[] {
  const { bastion_id: bastion, target_id: id, target_ip: ip } = draft;
  const problems: Problem[] = [];
  const report = (name: string, cause: string, remedy: string): void =>
    void problems.push(invalidSetting([BLOCK, name], cause, remedy).problem);
  if (!bastion) report('bastion_id', `${BLOCK} names no bastion.`, 'Set `bastion_id`.');
  if (!id && !ip) report('target_id', `${BLOCK} names no target.`, 'Set `target_id` or `target_ip`.');
  if (id && id !== UNKNOWN && ip && ip !== UNKNOWN) {
    report('target_ip', 'Both `target_id` and `target_ip` are set.', 'Keep one of them.');
  }
  return problems;
}

export function leadsToCluster({ target_id: id }: AzureWritten): boolean {
  return isCluster(id ?? '');
}

/** Such as `jumpbox.azure`. Each dial completes it with what tells this machine from others of that name. */
export function sshHostnameOf({ target_id: id, target_ip: ip }: AzureWritten): string {
  const name = ip || (id ?? '').replace(/.*\/providers\/[^/]+\/[^/]+\//i, '');
  return `${name.toLowerCase().replace(/[^\w.-]+/g, '-')}.azure`.replace(/^\W+/, '');
}
