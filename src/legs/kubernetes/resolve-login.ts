// Settles who logs in. It reads no file and runs no program: the sidecar does, when it needs to.
import { checkCommand, checkCommandEnv } from '../../model/checks.ts';
import { programCommand } from '../../system/commands.ts';
import { type Machine, variable } from '../../system/machine.ts';
import { isFile, pathsOf } from '../../system/paths.ts';
import { printable } from '../../system/printable.ts';
import { EXEC_VERSIONS } from './attributes.ts';
import { kubeconfigProblem, type User } from './kubeconfig.ts';
import type { ClusterSettings } from './settings.ts';
import type { ClusterLogin, ExecPlugin, TextOrFile } from './spec.ts';

/** What a plugin may ask to be told of its cluster. */
export interface DescribedCluster {
  readonly server: string;
  readonly tlsServerName?: string;
  readonly ca?: string;
  readonly insecure: boolean;
  readonly proxyUrl?: string;
  readonly disableCompression?: boolean;
  readonly execConfig?: unknown;
}

export function resolveClusterLogin(
  settings: ClusterSettings,
  user: User | undefined,
  cluster: DescribedCluster,
  machine: Machine,
): Omit<ClusterLogin, 'impersonation'> {
  const given = {
    ...tokenOf(settings, user),
    certificate: certificateOf(settings, user),
    basic: user?.username === undefined ? undefined : `${user.username}:${user.password ?? ''}`,
  };
  if (Object.values(given).some(Boolean)) return given;

  const { exec } = settings;
  const plugin = exec
    ? {
        apiVersion: exec.api_version ?? '',
        command: exec.command ?? '',
        args: exec.args ?? [],
        env: exec.env ?? {},
      }
    : user?.exec;
  if (!plugin && user?.authProvider) {
    throw kubeconfigProblem(
      `The kubeconfig's user logs in with the \`auth-provider\` "${printable(user.authProvider.name ?? '')}", which is not supported.`,
      'Use its `exec` plugin, such as gke-gcloud-auth-plugin or kubelogin.',
    );
  }
  return { exec: plugin && pluginOf(plugin, cluster, machine) };
}

function tokenOf(settings: ClusterSettings, user?: User): Pick<ClusterLogin, 'token' | 'spareToken'> {
  if (settings.token !== undefined) return { token: { text: settings.token } };
  if (user?.tokenFile !== undefined) return { token: { path: user.tokenFile }, spareToken: user.token };
  // In kubectl, a password goes before the token of an `auth-provider`.
  const text = user?.token ?? (user?.username === undefined ? user?.authProvider?.idToken : undefined);
  return text === undefined ? {} : { token: { text } };
}

function certificateOf(settings: ClusterSettings, user?: User): ClusterLogin['certificate'] {
  const sourceOf = (name: string, own?: string, data?: string, path?: string): TextOrFile | undefined => {
    if (own !== undefined) return { text: own };
    if (path === undefined) return data === undefined ? undefined : { text: data };
    if (data === undefined) return { path };
    throw kubeconfigProblem(
      `The kubeconfig's user has both \`${name}\` and \`${name}-data\`.`,
      'Keep one of them.',
    );
  };
  const { certificateData, certificateFile, keyData, keyFile } = user ?? {};
  const certificate = sourceOf(
    'client-certificate',
    settings.client_certificate,
    certificateData,
    certificateFile,
  );
  const key = sourceOf('client-key', settings.client_key, keyData, keyFile);
  if (certificate && key) return { certificate, key };
  // kubectl passes over a key that has no certificate.
  if (!certificate && settings.client_key === undefined) return undefined;
  throw kubeconfigProblem(
    certificate ? 'There is a client certificate, but no key.' : 'There is a client key, but no certificate.',
    'Give both `client_certificate` and `client_key`, or both in the kubeconfig.',
  );
}

/** kubectl sends these headers also without TLS, where `kubectl proxy` passes them on. */
export function impersonationOf(user: User | undefined): ClusterLogin['impersonation'] {
  const { as, asUid, asGroups = [], asExtra = {} } = user ?? {};
  const headers = new Map<string, readonly string[]>([
    ['impersonate-user', as === undefined ? [] : [as]],
    ['impersonate-uid', asUid === undefined ? [] : [asUid]],
    ['impersonate-group', asGroups],
  ]);
  for (const [name, values] of Object.entries(asExtra)) {
    const escaped = name.replace(/[^\w!#$&'*+.^`|~-]+/g, (text) =>
      Buffer.from(text).toString('hex').replace(/../g, '%$&'),
    );
    const header = `impersonate-extra-${escaped.toLowerCase()}`;
    headers.set(header, [...(headers.get(header) ?? []), ...values]);
  }
  return Object.fromEntries([...headers].filter(([, values]) => values.length > 0));
}

type WrittenPlugin = Partial<Omit<NonNullable<User['exec']>, 'args' | 'env'>> & {
  readonly args: readonly string[];
  readonly env: Readonly<Record<string, string>>;
};

function pluginOf(written: WrittenPlugin, cluster: DescribedCluster, machine: Machine): ExecPlugin {
  const { apiVersion = '', command = '', args, env, installHint } = written;
  const argv = [command, ...args];
  const fault = [
    command === '' ? 'Set its `command`.' : checkCommand(argv),
    checkCommandEnv(env),
    !EXEC_VERSIONS.includes(apiVersion) && `Set its API version to ${EXEC_VERSIONS.join(' or ')}.`,
    written.needsTerminal &&
      'There is no terminal here, so set `interactiveMode: IfAvailable` and log in first.',
  ].find(Boolean);
  if (fault) throw kubeconfigProblem('The `exec` plugin cannot be run as it is written.', fault);

  const spec = { interactive: false, cluster: written.provideClusterInfo ? clusterInfo(cluster) : undefined };
  const info = JSON.stringify({ kind: 'ExecCredential', apiVersion, spec });
  const program = programCommand(
    'exec',
    ['PATH' in env ? onOwnPath(command, machine) : command, ...args],
    machine,
    env,
  );
  return {
    command: { ...program, env: { ...program.env, KUBERNETES_EXEC_INFO: info } },
    apiVersion,
    installHint,
  };
}

/** kubectl looks for a plugin on its own PATH, and not on the one that the plugin's `env` sets. */
function onOwnPath(command: string, machine: Machine): string {
  const paths = pathsOf(machine);
  if (paths.basename(command) !== command) return command;
  const folders = (variable(machine, 'PATH') ?? '')
    .split(paths.delimiter)
    .filter((one) => paths.isAbsolute(one));
  return folders.map((folder) => paths.join(folder, command)).find(isFile) ?? command;
}

function clusterInfo({
  server,
  tlsServerName,
  ca,
  insecure,
  proxyUrl,
  disableCompression,
  execConfig,
}: DescribedCluster): object {
  return {
    server,
    'tls-server-name': tlsServerName,
    'insecure-skip-tls-verify': insecure || undefined,
    'certificate-authority-data': ca && Buffer.from(ca).toString('base64'),
    'proxy-url': proxyUrl,
    'disable-compression': disableCompression ? true : undefined,
    config: execConfig ?? null,
  };
}
