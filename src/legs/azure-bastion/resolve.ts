// Picks the cloud and the credentials from the block and the ARM_ variables, by the rules of hashicorp/azurerm.
import { LIMITS } from '../../model/limits.ts';
import { JumphostError, messageOf } from '../../model/problem.ts';
import type { Attribute } from '../../model/schema.ts';
import { invalidSetting } from '../../model/setting.ts';
import { trimmed } from '../../model/tidy.ts';
import { programCommand } from '../../system/commands.ts';
import { type Machine, variable, verbatimVariable } from '../../system/machine.ts';
import { givenPath } from '../../system/paths.ts';
import { readTextFile } from '../../system/text-file.ts';
import { networkVariables } from '../cloud/network-variables.ts';
import type { ResolveContext } from '../kind.ts';
import {
  AZURE_ATTRIBUTES,
  type AzureWritten,
  leadsToCluster,
  sshHostnameOf,
  validateAzureBlock,
} from './attributes.ts';
import { noAzureCredentials } from './problems.ts';
import {
  AZURE_BASTION,
  type AzureBastionSpec,
  type AzureCredential,
  type AzureProof,
  BLOCK,
  lastSegment,
} from './spec.ts';

type Name = keyof AzureWritten;

/** The hosts for logins, for the resource manager, and in the scope of SSH certificates. */
const CLOUDS = {
  public: ['login.microsoftonline.com', 'management.azure.com', 'pas.windows.net'],
  usgovernment: ['login.microsoftonline.us', 'management.usgovcloudapi.net', 'pasff.usgovcloudapi.net'],
  china: ['login.chinacloudapi.cn', 'management.chinacloudapi.cn', 'pas.chinacloudapi.cn'],
} as const;
const INSTANCE_METADATA = 'http://169.254.169.254/metadata/identity/oauth2/token';

/** Any other setting's variable is its name in upper case, after `ARM_`. */
const VARIABLES: Partial<Record<Name, readonly string[]>> = {
  metadata_host: ['ARM_METADATA_HOSTNAME'],
  oidc_request_url: ['ARM_OIDC_REQUEST_URL', 'ACTIONS_ID_TOKEN_REQUEST_URL', 'SYSTEM_OIDCREQUESTURI'],
  oidc_request_token: ['ARM_OIDC_REQUEST_TOKEN', 'ACTIONS_ID_TOKEN_REQUEST_TOKEN', 'SYSTEM_ACCESSTOKEN'],
  ado_pipeline_service_connection_id: [
    'ARM_ADO_PIPELINE_SERVICE_CONNECTION_ID',
    'ARM_OIDC_AZURE_SERVICE_CONNECTION_ID',
  ],
};

export function resolveAzureBastion(written: AzureWritten, context: ResolveContext): AzureBastionSpec {
  const { machine, sshHop } = context;
  const [problem] = validateAzureBlock(written);
  if (problem) throw new JumphostError(problem);
  if (sshHop && leadsToCluster(written)) {
    const remedy = 'Reach its API server with `jumphost_azure_bastion`, or name a VM in `target_id`.';
    throw invalidSetting([BLOCK, 'target_id'], 'SSH needs a VM, and the target is an AKS cluster.', remedy);
  }
  const settings = new AzureSettings(written, machine);
  const [bastionId, id, ip] = [written.bastion_id ?? '', written.target_id, written.target_ip ?? ''];
  const metadataHost = settings.text('metadata_host');
  // Beside a metadata host, ARM_ENVIRONMENT may hold any name.
  const environment = metadataHost ? '' : (settings.text('environment') ?? '');
  const named = /^china/i.test(environment)
    ? CLOUDS.china
    : /^(us|dod)/i.test(environment)
      ? CLOUDS.usgovernment
      : CLOUDS.public;
  const [login, manager, ssh] = Object.values(CLOUDS).find(([, host]) => host === metadataHost) ?? named;
  return {
    kind: AZURE_BASTION,
    name: `${BLOCK} ${lastSegment(bastionId)} to ${id ? lastSegment(id) : ip}`,
    // Other subscriptions use the same names.
    identity: (id || `${bastionId} to ${ip}`).toLowerCase(),
    isCarrier: sshHop !== undefined,
    bastionId,
    target: id ? { id } : { ip },
    hostname: sshHostnameOf(written),
    cloud: metadataHost
      ? { metadataHost }
      : { login: `https://${login}`, resourceManager: `https://${manager}` },
    credential: credentialOf(settings, bastionId, context),
    sshScope: sshHop && written.entra_login ? `https://${ssh}/CheckMyAccess/Linux/.default` : undefined,
    env: networkVariables(machine),
  };
}

function credentialOf(settings: AzureSettings, bastionId: string, context: ResolveContext): AzureCredential {
  const tenantId = agreed('tenant_id', settings.text('tenant_id'), settings.ofPod('AZURE_TENANT_ID'));
  const clientId = agreed('client_id', settings.textOrFile('client_id'), settings.ofPod('AZURE_CLIENT_ID'));
  const proof = proofOf(settings);
  if (proof && tenantId && clientId) return { type: 'application', tenantId, clientId, proof };

  if (settings.isOn('use_msi')) {
    const url = urlWith(settings.text('msi_endpoint') ?? INSTANCE_METADATA, {
      'api-version': variable(context.machine, 'ARM_MSI_API_VERSION') ?? '2018-02-01',
      client_id: clientId,
    });
    return { type: 'managed identity', url };
  }
  const passedOver = proof
    ? `The credentials (${proof.type}) were passed over, since ${tenantId ? 'client_id (ARM_CLIENT_ID)' : 'tenant_id (ARM_TENANT_ID)'} is not set. `
    : settings.isOn('use_oidc')
      ? 'use_oidc is on, and this job has no OIDC token: GitHub needs "id-token: write", and Azure Pipelines SYSTEM_ACCESSTOKEN. '
      : '';
  if (settings.isOn('use_cli') === false) {
    const remedy = 'Set the ARM_ variables that hashicorp/azurerm takes, or the same settings in the block.';
    throw noAzureCredentials(`${passedOver}No credentials were found, and use_cli is off.`, remedy);
  }
  return {
    type: 'Azure CLI',
    command: programCommand(
      'The Azure CLI',
      ['az'],
      context.machine,
      context.settings.command_env ?? undefined,
    ),
    subscription: settings.text('subscription_id') ?? bastionId.split('/')[2] ?? '',
    passedOver,
  };
}

function proofOf(settings: AzureSettings): AzureProof | undefined {
  const [base64, path] = [settings.text('client_certificate'), settings.path('client_certificate_path')];
  const archive = base64 ? { text: base64 } : path && { file: path };
  if (archive)
    return { type: 'certificate', archive, password: settings.text('client_certificate_password') ?? '' };
  const secret = settings.textOrFile('client_secret');
  if (secret) return { type: 'secret', secret };
  if (!settings.isOn('use_oidc') && !settings.isOn('use_aks_workload_identity')) return undefined;

  const text = settings.textOrFile('oidc_token');
  const file = settings.path('oidc_token_file_path', settings.ofPod('AZURE_FEDERATED_TOKEN_FILE'));
  const token = file ? { file } : text && { text };
  if (token) return { type: 'OIDC token', token };
  const [url, bearer] = [settings.text('oidc_request_url'), settings.text('oidc_request_token')];
  if (!url || !bearer) return undefined;
  const audience = 'api://AzureADTokenExchange';
  const serviceConnectionId = settings.text('ado_pipeline_service_connection_id');
  return serviceConnectionId
    ? {
        type: 'Azure Pipelines',
        url: urlWith(url, { 'api-version': '7.1', serviceConnectionId, audience }),
        bearer,
      }
    : { type: 'GitHub Actions', url: urlWith(url, { audience }), bearer };
}

/** Parameters that the URL has already are kept. */
function urlWith(text: string, parameters: Record<string, string | undefined>): string {
  const url = new URL(text);
  for (const [name, value] of Object.entries(parameters))
    if (value && !url.searchParams.has(name)) url.searchParams.set(name, value);
  return url.href;
}

/** Either of two values might be the identity that was meant. */
function agreed(name: Name, one: string | undefined, other: string | undefined): string | undefined {
  if (!one || !other || one === other) return one || other;
  const cause = `${name} has one value in the block or ARM_${name.toUpperCase()}, and another in a file or the pod's AZURE_ variables.`;
  throw invalidSetting([BLOCK, name], cause, 'Remove one of them.');
}

/** The block's values, completed from the environment. */
class AzureSettings {
  readonly #written: AzureWritten;
  readonly #machine: Machine;

  constructor(written: AzureWritten, machine: Machine) {
    this.#written = written;
    this.#machine = machine;
  }

  text(name: Name): string | undefined {
    const written = this.#written[name] ?? '';
    if (written !== '') return String(written);
    const attribute: Attribute = AZURE_ATTRIBUTES[name];
    for (const source of VARIABLES[name] ?? [`ARM_${name.toUpperCase()}`]) {
      const value = (attribute.verbatim ? verbatimVariable : variable)(this.#machine, source);
      if (value === undefined) continue;
      const fault = attribute.type === 'string' ? attribute.check?.(value) : checkSwitch(value);
      if (fault) throw invalidSetting([BLOCK], `${source} is not valid.`, fault);
      return value;
    }
    return undefined;
  }

  isOn(name: Name): boolean | undefined {
    const text = this.text(name);
    return text === undefined ? undefined : /^[1t]/i.test(text);
  }

  /** A variable that AKS gives a pod with a workload identity. */
  ofPod(name: string): string | undefined {
    return this.isOn('use_aks_workload_identity') ? variable(this.#machine, name) : undefined;
  }

  path(name: Name, fallback?: string): string | undefined {
    return givenPath(this.text(name) ?? fallback, [BLOCK, name], this.#machine);
  }

  textOrFile(name: 'client_id' | 'client_secret' | 'oidc_token'): string | undefined {
    const path = this.path(`${name}_file_path`);
    let inFile: string | undefined;
    try {
      inFile = path && trimmed(readTextFile(path, LIMITS.keyFileBytes));
    } catch (error) {
      const cause = `The file of ${name}_file_path cannot be read: ${messageOf(error)}.`;
      throw invalidSetting(
        [BLOCK, `${name}_file_path`],
        cause,
        `Check it, and ARM_${name.toUpperCase()}_FILE_PATH.`,
      );
    }
    return agreed(name, this.text(name), inFile);
  }
}

function checkSwitch(text: string): string | undefined {
  return /^(1|0|t|f|true|false)$/i.test(text) ? undefined : 'Write "true" or "false".';
}
