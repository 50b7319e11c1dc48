// Completes the block from the variables of hashicorp/google, in that provider's order.
import { parseDuration } from '../../model/duration.ts';
import { LIMITS } from '../../model/limits.ts';
import { JumphostError } from '../../model/problem.ts';
import { invalidSetting } from '../../model/setting.ts';
import { commandEnvironment } from '../../system/commands.ts';
import { type Machine, variable } from '../../system/machine.ts';
import { absolutePath, isFile, pathsOf } from '../../system/paths.ts';
import { readTextFile } from '../../system/text-file.ts';
import { fieldsOf, objectIn, stringOrEmpty } from '../cloud/json.ts';
import { networkVariables } from '../cloud/network-variables.ts';
import type { ResolveContext, Written } from '../kind.ts';
import { IAP_ATTRIBUTES, splitInstance, validateIap } from './attributes.ts';
import { BLOCK, type CredentialSource, DEFAULT_UNIVERSE, GCP_IAP, type IapSpec, pathOf } from './spec.ts';

type IapWritten = Written<typeof IAP_ATTRIBUTES>;

const DEFAULT_KEEPALIVE_MS = 10_000;
const VARIABLES = {
  project: ['GOOGLE_PROJECT', 'GOOGLE_CLOUD_PROJECT', 'GCLOUD_PROJECT', 'CLOUDSDK_CORE_PROJECT'],
  zone: ['GOOGLE_ZONE', 'GCLOUD_ZONE', 'CLOUDSDK_COMPUTE_ZONE'],
  region: ['GOOGLE_REGION', 'GCLOUD_REGION', 'CLOUDSDK_COMPUTE_REGION'],
  impersonate_service_account: ['GOOGLE_IMPERSONATE_SERVICE_ACCOUNT'],
  request_reason: ['CLOUDSDK_CORE_REQUEST_REASON'],
} as const;

function settingOrVariable(
  name: keyof typeof VARIABLES,
  written: IapWritten,
  machine: Machine,
): string | undefined {
  if (written[name]) return written[name];
  const found = VARIABLES[name].find((one) => variable(machine, one));
  const value = found && variable(machine, found);
  const fault = IAP_ATTRIBUTES[name].check(value ?? '');
  if (fault)
    throw invalidSetting([BLOCK, name], `The environment variable ${found ?? ''} is not valid.`, fault);
  return value;
}

export function placeOf(written: IapWritten, machine: Machine): IapSpec['place'] {
  const required = (name: 'project' | 'zone' | 'region'): string => {
    const value = settingOrVariable(name, written, machine);
    if (value) return value;
    const remedy = `Set \`${name}\` there, or ${VARIABLES[name][0]}. One provider cannot read another's block.`;
    throw invalidSetting([BLOCK, name], `${BLOCK} has no ${name}.`, remedy);
  };
  const { dest_group: group, network } = written;
  if (group)
    return { project: required('project'), region: required('region'), network: network ?? '', group };
  const {
    project = required('project'),
    zone = required('zone'),
    instance = '',
  } = splitInstance(written.instance ?? '');
  return { project, zone, instance, interface: written.interface || 'nic0' };
}

export function resolveIap(written: IapWritten, { machine, settings, sshHop }: ResolveContext): IapSpec {
  const [problem] = validateIap(written);
  if (problem) throw new JumphostError(problem);
  const place = placeOf(written, machine);
  const source = findSource(written, machine);
  const universe = written.universe_domain || DEFAULT_UNIVERSE;
  const account = settingOrVariable('impersonate_service_account', written, machine);
  return {
    kind: GCP_IAP,
    name: `${BLOCK} ${place.project}/${'group' in place ? place.group : place.instance}`,
    identity: pathOf(place),
    isCarrier: sshHop !== undefined,
    place,
    source,
    external: source && needsOfExternalAccount(source, { machine, settings }),
    impersonation: account
      ? { account, delegates: written.impersonate_service_account_delegates ?? [] }
      : undefined,
    universe,
    endpoints: endpointsOf(written, universe, machine),
    requestReason: settingOrVariable('request_reason', written, machine),
    osLogin: written.os_login === true && sshHop !== undefined,
    account: written.account || undefined,
    keepaliveMs: parseDuration(settings.keepalive_interval ?? '') ?? DEFAULT_KEEPALIVE_MS,
    env: networkVariables(machine),
  };
}

function findSource(written: IapWritten, machine: Machine): CredentialSource | undefined {
  const inVariable = (name: string, holds: CredentialSource['holds']) =>
    [name, holds, variable(machine, name)] as const;
  const [label, holds, text] =
    [
      ['access_token', 'token', written.access_token] as const,
      ['credentials', 'json', written.credentials] as const,
      inVariable('GOOGLE_OAUTH_ACCESS_TOKEN', 'token'),
      inVariable('GOOGLE_CREDENTIALS', 'json'),
      inVariable('GOOGLE_CLOUD_KEYFILE_JSON', 'json'),
      inVariable('GCLOUD_KEYFILE_JSON', 'json'),
      inVariable('GOOGLE_APPLICATION_CREDENTIALS', 'json'),
    ].find(([, , value]) => value) ?? [];
  if (label && text) {
    const path = absolutePath(text, machine) ?? text;
    // Text that is taken for a path may show in a message, so a mangled key must not pass for one.
    const isPath = isFile(path) || (holds === 'json' && /^[^{"\n]{1,300}\.json$/.test(text));
    return isPath ? { label, holds, path } : { label, holds, text };
  }
  const paths = pathsOf(machine);
  const folder =
    machine.platform === 'win32'
      ? variable(machine, 'APPDATA')
      : machine.home && paths.join(machine.home, '.config');
  if (!folder) return undefined;
  const path = paths.join(folder, 'gcloud', 'application_default_credentials.json');
  return { label: "gcloud's application default login", holds: 'json', path, isOptional: true };
}

function needsOfExternalAccount(
  source: CredentialSource,
  { machine, settings }: ResolveContext,
): IapSpec['external'] {
  let file;
  try {
    file = objectIn('text' in source ? source.text : readTextFile(source.path, LIMITS.keyFileBytes));
  } catch {
    // The dial reports a file that cannot be read.
    return undefined;
  }
  const from = fieldsOf(fieldsOf(file.source_credentials ?? file).credential_source);
  if (from.executable ?? from.environment_id) {
    return { env: commandEnvironment(machine, settings.command_env ?? undefined), cwd: machine.cwd };
  }
  return from.file && !pathsOf(machine).isAbsolute(stringOrEmpty(from.file))
    ? { cwd: machine.cwd }
    : undefined;
}

function endpointsOf({ relay_url }: IapWritten, universe: string, machine: Machine): IapSpec['endpoints'] {
  const checked = (name: string, url: string): string => {
    if (/^(https?|wss):\/\//.test(url) && URL.canParse(url)) return url.replace(/\/?$/, '/');
    throw invalidSetting([BLOCK], `${name} is not valid.`, 'Correct its scheme, host and port.');
  };
  const api = (service: string, usual: string): string => {
    const name = `GOOGLE_${service}_CUSTOM_ENDPOINT`;
    return checked(name, variable(machine, name) ?? usual);
  };
  const relayHost = universe === DEFAULT_UNIVERSE ? 'tunnel.cloudproxy.app' : `tunnel-cloudproxy.${universe}`;
  const metadataHost = variable(machine, 'GCE_METADATA_HOST') ?? '169.254.169.254';
  return {
    relay: checked('relay_url', (relay_url || `wss://${relayHost}`).replace(/^(wss:\/\/[^/]+)\/?$/, '$1/v4')),
    compute: api('COMPUTE', `https://compute.${universe}/compute/v1`),
    osLogin: api('OS_LOGIN', `https://oslogin.${universe}/v1`),
    iamCredentials: api('IAM_CREDENTIALS', `https://iamcredentials.${universe}/v1`),
    metadata: checked('GCE_METADATA_HOST', `http://${metadataHost}/computeMetadata/v1`),
  };
}
