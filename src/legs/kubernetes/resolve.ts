// Settles which cluster is meant: the block's settings go over those of the kubeconfig's context.
import { createHash } from 'node:crypto';
import { checkProxyUrl, withoutBrackets } from '../../model/checks.ts';
import { parseDuration } from '../../model/duration.ts';
import { LIMITS } from '../../model/limits.ts';
import { JumphostError, messageOf } from '../../model/problem.ts';
import { systemTrust } from '../../net/trust.ts';
import { type Machine, variable } from '../../system/machine.ts';
import { printable } from '../../system/printable.ts';
import { readTextFile } from '../../system/text-file.ts';
import type { ResolveContext } from '../kind.ts';
import { serverUrl } from './attributes.ts';
import { type Cluster, kubeconfigProblem, readKubeconfig, type User } from './kubeconfig.ts';
import { impersonationOf, resolveClusterLogin } from './resolve-login.ts';
import { clusterSettings, type ClusterSettings, type WrittenCluster } from './settings.ts';
import { KUBERNETES, type KubernetesSpec } from './spec.ts';

const DEFAULT_KEEPALIVE_MS = 10_000;
const SHOWN_NAMES = 10;

interface Chosen {
  readonly cluster?: Cluster;
  readonly user?: User;
  /** Set if a user is named and not defined. */
  readonly userFault?: JumphostError;
}

interface Checking {
  /** In PEM. */
  readonly ca?: string;
  readonly insecure: boolean;
}

interface Located extends Chosen, Checking {
  readonly server: string;
  readonly settings: ClusterSettings;
  readonly tlsServerName?: string;
  readonly identity: string;
}

/** Finds the cluster, which takes no credentials. */
export async function locateCluster(written: WrittenCluster, machine: Machine): Promise<Located> {
  const settings = clusterSettings(written, machine);
  if (settings.files.length === 0 && (settings.host === undefined || written.config_context)) {
    throw noCluster(written, machine);
  }
  const chosen = settings.files.length > 0 ? await chosenIn(settings, machine) : {};
  const { cluster, user } = chosen;
  const url = serverOf(settings, cluster);
  const server = url.origin + url.pathname.replace(/\/+$/, '');
  // The kubeconfig's name belongs to the kubeconfig's server.
  const tlsServerName = settings.tls_server_name ?? (settings.host ? undefined : cluster?.tlsServerName);
  const { ca, insecure } = trustOf(url, settings, cluster);
  const identity = [
    server,
    tlsServerName !== undefined && `as ${printable(tlsServerName)}`,
    ca !== undefined && `with the authority ${digestOf(ca)}`,
    ...clustersBehindOneServer(settings.exec ? (settings.exec.args ?? []) : (user?.exec?.args ?? [])),
  ];
  return {
    ...chosen,
    settings,
    server,
    tlsServerName,
    ca,
    insecure,
    identity: identity.filter(Boolean).join(' '),
  };
}

export async function resolveCluster(
  written: WrittenCluster,
  { machine, settings: flat }: ResolveContext,
): Promise<KubernetesSpec> {
  const { settings, cluster, user, userFault, identity, ...reach } = await locateCluster(written, machine);
  const { server, tlsServerName, ca, insecure } = reach;
  const isSecure = server.startsWith('https:');
  // The block may bring credentials in place of a user that the file leaves out.
  const hasOwnLogin = Boolean(settings.token ?? settings.client_certificate ?? settings.exec);
  if (userFault && ((isSecure && !hasOwnLogin) || settings.config_context_auth_info)) throw userFault;
  const proxyUrl = proxyOf(settings, cluster);
  const trust = insecure ? { insecure } : ca === undefined ? systemTrust(machine) : { pem: ca };
  const proxyTls = cluster?.proxyUrl === undefined ? undefined : { trust, serverName: tlsServerName };
  const described = {
    ...cluster,
    ...reach,
    server: settings.host ?? toldToPlugins(cluster?.server ?? server),
    proxyUrl,
  };
  return {
    kind: KUBERNETES,
    name: `kubernetes ${server.replace('https://', '')}`,
    identity,
    server: server.replace(/(?<!:)\/{2,}/g, '/'),
    serverName: withoutBrackets(tlsServerName ?? new URL(server).hostname),
    trust,
    // Like kubectl, send no credentials without TLS.
    login: {
      ...(isSecure && resolveClusterLogin(settings, user, described, machine)),
      impersonation: impersonationOf(user),
    },
    proxy: proxyUrl === undefined ? undefined : { url: proxyUrl, tls: proxyTls },
    keepaliveMs: parseDuration(flat.keepalive_interval ?? '') ?? DEFAULT_KEEPALIVE_MS,
  };
}

function noCluster(written: WrittenCluster, machine: Machine): JumphostError {
  const unread = variable(machine, 'KUBECONFIG') === undefined ? '~/.kube/config' : 'KUBECONFIG';
  return new JumphostError({
    code: 'no-cluster',
    cause: written.config_context
      ? '`config_context` is set, but no kubeconfig is named.'
      : 'Neither a `kubernetes` block nor a `KUBE_` variable names a kubeconfig or an API server.',
    remedy:
      'Set `config_path` or `host` in a `kubernetes` block, or KUBE_CONFIG_PATH or KUBE_HOST. ' +
      `${unread} is never read by default, since it may name any cluster.`,
    bastionSetting: [KUBERNETES],
  });
}

async function chosenIn(settings: ClusterSettings, machine: Machine): Promise<Chosen> {
  const config = await readKubeconfig(settings.files, machine);
  const where = `The kubeconfig ${settings.files.join(', ')}`;
  const faultOf = (
    entries: ReadonlyMap<string, unknown>,
    what: string,
    name?: string,
  ): JumphostError | undefined =>
    name === undefined || entries.has(name)
      ? undefined
      : kubeconfigProblem(`${where} has no ${what} "${printable(name)}".`, choiceAmong(entries, what));

  const contextName = settings.config_context ?? config.currentContext;
  // To kubectl, a name that is left out is the empty one, which an entry without a name has.
  const context = config.contexts.get(contextName ?? '');
  const clusterName = settings.config_context_cluster ?? context?.cluster;
  const fault =
    faultOf(config.contexts, 'context', contextName) ?? faultOf(config.clusters, 'cluster', clusterName);
  if (fault) throw fault;
  const cluster = config.clusters.get(clusterName ?? '');
  if (!cluster && settings.host === undefined) {
    throw kubeconfigProblem(
      context ? `${where} names no cluster in that context.` : `${where} has no \`current-context\`.`,
      `Set \`config_context\` or KUBE_CTX. ${choiceAmong(config.contexts, 'context')}`,
    );
  }
  const userName = settings.config_context_auth_info ?? context?.user;
  const user = config.users.get(userName ?? '');
  return { cluster, user, userFault: faultOf(config.users, 'user', userName) };
}

function choiceAmong(entries: ReadonlyMap<string, unknown>, what: string): string {
  const names = [...entries.keys()].sort().map((name) => `"${printable(name)}"`);
  if (names.length === 0) return `It defines no ${what} at all, so check that it is the right file.`;
  return `Use one of its ${what}s: ${names.slice(0, SHOWN_NAMES).join(', ')}${names.length > SHOWN_NAMES ? ', ...' : '.'}`;
}

function serverOf({ host }: ClusterSettings, cluster?: Cluster): URL {
  // kubectl speaks plain HTTP to a `server` with no scheme. Where the file itself speaks of TLS, TLS stays.
  const { server = '', caData, caFile, insecure } = cluster ?? {};
  const isPlain = !server.includes('://') && !(caData ?? caFile ?? insecure);
  const url = serverUrl(host ?? (isPlain ? `http://${server}` : server));
  if (url) return url;
  throw kubeconfigProblem(
    `The \`server\` of the kubeconfig's cluster is ${cluster?.server === undefined ? 'missing' : 'not valid'}.`,
    'Write https://HOST[:PORT] there, with no user or password.',
  );
}

/** kubectl rewrites a URL that has a path, and leaves any other as it is written. */
function toldToPlugins(server: string): string {
  const [, scheme, host, path] = /^(\w+:\/\/)([^/?#]*)(\/[^?#]+)/.exec(server) ?? [];
  if (scheme === undefined || path === undefined) return server;
  return `${scheme.toLowerCase()}${host}${path.replace(/[^!-~]+/g, encodeURI)}`;
}

function trustOf({ protocol }: URL, settings: ClusterSettings, cluster?: Cluster): Checking {
  const isOverridden = settings.insecure || settings.cluster_ca_certificate !== undefined;
  const insecure = isOverridden ? settings.insecure : (cluster?.insecure ?? false);
  const ca = isOverridden ? settings.cluster_ca_certificate : cluster && readAuthority(cluster);
  if (insecure && ca !== undefined && protocol === 'https:') {
    throw kubeconfigProblem(
      'The cluster has a certificate authority, and is also set to be insecure.',
      'Remove `insecure`, KUBE_INSECURE or `insecure-skip-tls-verify`.',
    );
  }
  return { ca, insecure };
}

function readAuthority({ caFile, caData }: Cluster): string | undefined {
  const fault = (what: string): JumphostError =>
    kubeconfigProblem(
      `The kubeconfig's cluster ${what}.`,
      'Mend the file, or have your cluster write a new one.',
    );
  if (caFile !== undefined && caData !== undefined) {
    throw fault('has both `certificate-authority` and `certificate-authority-data`');
  }
  let text: string | undefined;
  try {
    text = caFile === undefined ? caData : readTextFile(caFile, LIMITS.authoritiesBytes);
  } catch (error) {
    throw fault(`names the authority ${caFile ?? ''}, which cannot be read: ${messageOf(error)}`);
  }
  if (text?.includes('-----BEGIN CERTIFICATE-----') === false)
    throw fault('has an authority that is not in PEM');
  return text;
}

function proxyOf(settings: ClusterSettings, cluster?: Cluster): string | undefined {
  const fault = checkProxyUrl(cluster?.proxyUrl ?? '');
  if (fault) throw kubeconfigProblem("The `proxy-url` of the kubeconfig's cluster is not valid.", fault);
  // hashicorp/kubernetes takes its own setting only as a default.
  return cluster?.proxyUrl ?? settings.proxy_url;
}

/** The same however the certificates were wrapped or saved. */
function digestOf(pem: string): string {
  const bodies = [...pem.matchAll(/BEGIN CERTIFICATE-----([^-]*)/g)].map(([, body = '']) =>
    body.replace(/\s/g, ''),
  );
  return createHash('sha256').update(bodies.sort().join()).digest('hex').slice(0, 16);
}

/** Teleport serves all of its clusters at one address, and its plugin's arguments pick one. */
function clustersBehindOneServer(args: readonly string[]): string[] {
  const found = args.join(' ').matchAll(/--(?:teleport|kube)-cluster[= ](\S+)/g);
  return [...found].map(([, name = '']) => `for ${printable(name)}`);
}
