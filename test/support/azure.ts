import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { createServer as createPlainServer, type Server } from 'node:http';
import { createServer } from 'node:https';
import type { AddressInfo, Socket } from 'node:net';
import { join } from 'node:path';
import { systemProgram } from '../../scripts/tools/programs.ts';
import { Bastion } from './azure-stand-in/bastion.ts';
import { CLIENT, CLIENT_SECRET, Entra, TENANT } from './azure-stand-in/entra.ts';
import { type Asked, listenerFor, type Reply } from './azure-stand-in/http.ts';
import { output } from './child.ts';
import { onCleanUp, scratchFolder } from './cleanup.ts';
import { attributes } from './hcl.ts';
import { reuseCertificate } from './tls.ts';
import { waitFor } from './wait.ts';

export * from './azure-stand-in/entra.ts';

export const SUBSCRIPTION = '00000000-0000-0000-0000-000000000000';
const GROUP = `/subscriptions/${SUBSCRIPTION}/resourceGroups/main/providers`;
export const BASTION_ID = `${GROUP}/Microsoft.Network/bastionHosts/hub`;
export const VM_ID = `${GROUP}/Microsoft.Compute/virtualMachines/jumpbox`;
export const CLUSTER_ID = `${GROUP}/Microsoft.ContainerService/managedClusters/private`;
export const VM_ADDRESS = '10.0.0.4';

/** A test may change these at any time. */
export interface AzureResources {
  sku: string;
  bastion: { dnsName?: string; enableTunneling?: boolean; enableIpConnect?: boolean };
  /** The loopback port behind each port of the VM and the cluster. */
  ports: Record<number, number>;
  vmId: string;
  isRunning: boolean;
  clusterHost: string;
  /** Ids on which the caller lacks the role Reader. `nic` is the VM's network interface. */
  denied: string[];
}

export interface Azure {
  readonly entra: Entra;
  readonly bastion: Bastion;
  readonly resources: AzureResources;
  readonly bastionPort: number;
  /** Of the login, the resource manager and the OIDC endpoints. */
  readonly url: string;
  /** Leads a client here, with no credentials, and with instance metadata here too. */
  readonly cloudEnv: Record<string, string>;
  /** The same with an application's secret. */
  readonly env: Record<string, string>;
  /** Waits until every session is deleted, and throws if a client broke a rule. */
  sessionsDeleted(): Promise<void>;
  /** Those of the tokens and the secret that stand in the text, also within base64. */
  secretsIn(text: string): string[];
}

export function azureBlock(settings: object = {}): string {
  return `azure_bastion {\n${attributes({ bastion_id: BASTION_ID, target_id: VM_ID, ...settings })}\n}\n`;
}

/** Starts a stand-in for Entra ID, the resource manager and one Bastion in this process. Its certificate names only `hostname`. */
export async function startAzure(
  given: Partial<AzureResources> = {},
  hostname = 'localhost',
): Promise<Azure> {
  const { caFile, ...tls } = await reuseCertificate(hostname);
  const [entra, bastion] = [new Entra(), new Bastion()];
  const answer = async (asked: Asked): Promise<Reply> =>
    (await entra.answer(asked, url)) ?? manage(asked, azure);
  const url: string = `https://${hostname}:${await listen(createServer(tls, listenerFor(answer)))}`;
  const identityPort = await listen(createPlainServer(listenerFor(answer)));
  const bastionPort = await listen(
    createServer(
      tls,
      listenerFor((asked) => bastion.answer(asked, (form) => admit(form, azure))),
    ).on('upgrade', (request, stream, head) => bastion.upgrade(request, stream, head)),
  );
  const cloudEnv = {
    ARM_METADATA_HOSTNAME: new URL(url).host,
    ARM_MSI_ENDPOINT: `http://127.0.0.1:${identityPort}/identity`,
    ARM_USE_CLI: 'false',
    SSL_CERT_FILE: caFile,
    // Loading the system's authorities would take most of each dial's time.
    SSL_CERT_DIR: scratchFolder(),
  };
  const azure: Azure = {
    entra,
    bastion,
    bastionPort,
    url,
    cloudEnv,
    env: { ...cloudEnv, ARM_TENANT_ID: TENANT, ARM_CLIENT_ID: CLIENT, ARM_CLIENT_SECRET: CLIENT_SECRET },
    resources: {
      sku: 'Standard',
      bastion: { dnsName: `${hostname}:${bastionPort}`, enableTunneling: true, enableIpConnect: true },
      ports: {},
      vmId: '55555555-5555-5555-5555-555555555555',
      isRunning: true,
      clusterHost: 'private.privatelink.azmk8s.test',
      denied: [],
      ...given,
    },
    async sessionsDeleted() {
      await waitFor('every session to be deleted', () => bastion.sessions.size === 0);
      if (bastion.violations.length > 0)
        throw new Error(`Azure would not take this: ${bastion.violations.join('; ')}`);
    },
    secretsIn(text) {
      const decoded = text.replace(
        /[\w+/]{40,}/g,
        (word) => `${word} ${Buffer.from(word, 'base64').toString()}`,
      );
      const signatures = [...entra.tokens.keys()].map((token) => token.slice(-36));
      const ofSecret = [CLIENT_SECRET, CLIENT_SECRET.slice(0, -'&secret'.length)];
      return [...signatures, ...bastion.tokens, ...ofSecret].filter(
        (one) => text.includes(one) || decoded.includes(one),
      );
    },
  };
  return azure;
}

async function listen(server: Server): Promise<number> {
  const sockets = new Set<Socket>();
  server.on('connection', (socket) => sockets.add(socket.on('close', () => sockets.delete(socket))));
  onCleanUp(() => {
    server.close();
    for (const socket of sockets) socket.destroy();
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return (server.address() as AddressInfo).port;
}

/** The resource manager. */
function manage({ method, url, headers }: Asked, { entra, resources, url: own }: Azure): Reply {
  const error = (status: number, code: string, message: string): Reply => [
    status,
    { error: { code, message } },
  ];
  const version = url.searchParams.get('api-version');
  if (method !== 'GET' || !version) return error(400, 'MissingApiVersionParameter', 'Give api-version.');
  if (url.pathname === '/metadata/endpoints' && version === '2022-09-01') {
    const authentication = {
      loginEndpoint: own,
      audiences: [own],
      tenant: 'common',
      identityProvider: 'AAD',
    };
    const others = {
      microsoftGraphResourceId: own,
      graph: own,
      suffixes: { keyVaultDns: 'vault.test', storage: 'core.test' },
    };
    return [200, { name: 'StandIn', resourceManager: own, authentication, ...others }];
  }
  const token = headers.authorization?.replace(/^Bearer /, '');
  if (!entra.isValid(token))
    return error(401, 'InvalidAuthenticationToken', `The token ${token ?? ''} is not valid.`);
  const id = [BASTION_ID, VM_ID, CLUSTER_ID].find((one) => one.toLowerCase() === url.pathname.toLowerCase());
  if (!id) return error(404, 'ResourceNotFound', 'The Resource was not found.');
  if (resources.denied.includes(id))
    return error(403, 'AuthorizationFailed', `The client '${CLIENT}' does not have authorization.`);

  const common = { id, name: id.split('/').at(-1), location: 'westeurope' };
  if (id === BASTION_ID)
    return [200, { ...common, sku: { name: resources.sku }, properties: resources.bastion }];
  const { isRunning, clusterHost, vmId } = resources;
  if (id === CLUSTER_ID)
    return [
      200,
      {
        ...common,
        properties: { privateFQDN: clusterHost, powerState: { code: isRunning ? 'Running' : 'Stopped' } },
      },
    ];
  const statuses = [
    { code: 'ProvisioningState/succeeded' },
    { code: `PowerState/${isRunning ? 'running' : 'deallocated'}` },
  ];
  const instanceView = url.searchParams.get('$expand') === 'instanceView' ? { statuses } : undefined;
  return [200, { ...common, properties: { vmId, instanceView } }];
}

/** The bastion's judgement of a request for a session. */
function admit(form: URLSearchParams, { entra, resources }: Azure): Reply | number | undefined {
  const [id, port] = [form.get('resourceId')?.toLowerCase(), Number(form.get('workloadHostPort'))];
  if (!entra.isValid(form.get('aztoken')))
    return [401, { message: `The token ${form.get('aztoken') ?? ''} has expired` }];
  if (!resources.bastion.enableTunneling || resources.sku === 'Basic')
    return [403, { message: 'Tunneling is disabled' }];
  if (resources.denied.length > 0)
    return [403, { message: `No read access with ${form.get('aztoken') ?? ''}` }];
  const isAllowed = form.has('hostname')
    ? id === `${GROUP}/Microsoft.Network/bh-hostConnect/${VM_ADDRESS}`.toLowerCase() &&
      form.get('hostname') === VM_ADDRESS &&
      resources.bastion.enableIpConnect &&
      [22, 3389].includes(port)
    : id === VM_ID.toLowerCase() || (id === CLUSTER_ID.toLowerCase() && port === 443);
  if (!isAllowed) return [400, { message: 'The target or its port is not valid' }];
  return resources.isRunning ? resources.ports[port] : undefined;
}

/** Registers a new certificate for the application, and gives a function that packs it with `openssl pkcs12`. */
export async function registerCertificate({
  entra,
}: Azure): Promise<(password: string, ...options: string[]) => Promise<string>> {
  const cwd = scratchFolder();
  const openssl = (line: string, ...more: string[]): Promise<string> =>
    output([systemProgram('openssl'), ...line.split(' '), ...more], { cwd });
  await openssl('req -x509 -days 2 -nodes -newkey rsa:2048 -keyout key.pem -out cert.pem -subj /CN=deploy');
  entra.certificate = readFileSync(join(cwd, 'cert.pem'), 'utf8');
  return async (password, ...options) => {
    const file = join(scratchFolder(), 'deploy.pfx');
    await openssl(
      'pkcs12 -export -inkey key.pem -in cert.pem',
      '-out',
      file,
      '-passout',
      `pass:${password}`,
      ...options,
    );
    return file;
  };
}
