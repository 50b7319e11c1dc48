// What the resource manager says of the bastion and its target, and the refusals that follow from that.
import { createHash } from 'node:crypto';
import type { Attempt } from '../../dial/attempt.ts';
import { JumphostError } from '../../model/problem.ts';
import { printable } from '../../system/printable.ts';
import { fieldsOf, stringOrEmpty } from '../cloud/json.ts';
import type { AzureClient } from './client.ts';
import { azureRefused } from './problems.ts';
import { type AzureBastionSpec, BLOCK, isCluster, lastSegment } from './spec.ts';

export interface AzureTarget {
  readonly bastionHost: string;
  /** The fields that name it in a request for a session. */
  readonly form: { readonly resourceId: string; readonly hostname?: string };
  /** What a tunnel may call it, the first for messages. */
  readonly names: readonly [string, ...string[]];
  /** Tells it from other machines of that name, also from one that it replaced. */
  readonly uniqueId: string;
}

async function findBastionHost(
  client: AzureClient,
  spec: AzureBastionSpec,
  attempt: Attempt,
): Promise<string> {
  const bastion = await client.readResource('bastion_id', spec.bastionId, 'api-version=2025-01-01', attempt);
  const { dnsName, enableTunneling, enableIpConnect } = fieldsOf(bastion.properties);
  const sku = printable(stringOrEmpty(fieldsOf(bastion.sku).name));
  const refusal = (what: string, remedy: string, status?: number): JumphostError =>
    azureRefused('bastion_id', `The bastion ${lastSegment(spec.bastionId)} ${what}.`, remedy, status);
  if (/^(Basic|Developer|QuickConnect)$/i.test(sku))
    throw refusal(
      `has the SKU ${sku}, which cannot tunnel`,
      'Give it sku = "Standard" and tunneling_enabled = true.',
    );
  if (enableTunneling !== true)
    throw refusal('has native client support off', 'Give it tunneling_enabled = true.');
  if ('ip' in spec.target && enableIpConnect !== true)
    throw refusal(
      'does not connect to addresses',
      'Give it ip_connect_enabled = true, or name the VM in `target_id`.',
    );
  if (!/^[\w.-]+(:\d{1,5})?$/.test(stringOrEmpty(dnsName))) throw refusal('has no DNS name yet', '', 503);
  return stringOrEmpty(dnsName);
}

export async function findTarget(
  client: AzureClient,
  spec: AzureBastionSpec,
  attempt: Attempt,
): Promise<AzureTarget> {
  const { bastionId, target } = spec;
  const bastionHost = await findBastionHost(client, spec, attempt);
  if ('ip' in target) {
    const resourceId = bastionId.replace(/bastionHosts\/[^/]+$/i, `bh-hostConnect/${target.ip}`);
    const uniqueId = createHash('sha256').update(bastionId.toLowerCase()).digest('hex').slice(0, 16);
    return { bastionHost, form: { resourceId, hostname: target.ip }, names: [target.ip], uniqueId };
  }
  const { id } = target;
  const query = isCluster(id) ? 'api-version=2024-09-01' : 'api-version=2024-07-01&$expand=instanceView';
  const found = fieldsOf((await client.readResource('target_id', id, query, attempt)).properties);
  const { statuses } = fieldsOf(found.instanceView);
  const states = [found.powerState, statuses].flat().map((state) => stringOrEmpty(fieldsOf(state).code));
  const stopped = states.map((code) => /(stopp|deallocat)(ed|ing)$/i.exec(code)?.[0]).find(Boolean);
  if (stopped) {
    throw new JumphostError({
      code: 'azure-target',
      stage: 'resolve',
      cause: `The ${isCluster(id) ? 'cluster' : 'VM'} ${lastSegment(id)} is ${stopped.toLowerCase()}.`,
      remedy: 'Start it. If this run does so, raise connect_timeout.',
      transient: true,
      bastionSetting: [BLOCK, 'target_id'],
    });
  }
  const fqdns = [found.privateFQDN, found.fqdn, found.azurePortalFQDN].map(stringOrEmpty).filter(Boolean);
  const [name = lastSegment(id), ...others] = fqdns;
  return {
    bastionHost,
    form: { resourceId: id },
    names: [name, ...others],
    uniqueId: stringOrEmpty(found.vmId).replace(/[^\w-]/g, ''),
  };
}
