// Reads and merges kubeconfig files as kubectl does.
import { LIMITS } from '../../model/limits.ts';
import { JumphostError, messageOf } from '../../model/problem.ts';
import type { Machine } from '../../system/machine.ts';
import { pathsOf } from '../../system/paths.ts';
import { printable } from '../../system/printable.ts';
import { loadTextOrPipe, UnreadableFile } from '../../system/text-file.ts';
import { YamlFields } from './fields.ts';
import { Misshapen, readYaml } from './yaml.ts';

export type Cluster = ReturnType<typeof clusterOf>;
export type User = ReturnType<typeof userOf>;
export type Context = ReturnType<typeof contextOf>;

/** File names in it are absolute, and `-data` fields are decoded. */
export interface Kubeconfig {
  readonly currentContext: string | undefined;
  readonly clusters: ReadonlyMap<string, Cluster>;
  readonly users: ReadonlyMap<string, User>;
  readonly contexts: ReadonlyMap<string, Context>;
}

type Locate = (path: string | undefined) => string | undefined;

export function kubeconfigProblem(cause: string, remedy: string): JumphostError {
  return new JumphostError({ code: 'kubeconfig', cause, remedy, bastionSetting: ['kubernetes'] });
}

/** The first file to set `current-context` or to define a name wins. A missing file is skipped, unless all are. */
export async function readKubeconfig(files: readonly string[], machine: Machine): Promise<Kubeconfig> {
  const configs: Kubeconfig[] = [];
  for (const file of files) configs.push(...(await readOne(file, machine)));
  if (configs.length === 0) {
    const { problem } = kubeconfigProblem(
      files.length === 1
        ? `The kubeconfig ${files.join()} does not exist.`
        : `None of these kubeconfig files exists: ${files.join(', ')}.`,
      'Correct `config_path` or `config_paths`, or their variables KUBE_CONFIG_PATH and KUBE_CONFIG_PATHS.',
    );
    // The apply that makes the cluster may be about to write it.
    throw new JumphostError({ ...problem, transient: true });
  }
  const lastFirst = configs.toReversed();
  return {
    currentContext: configs.find(({ currentContext }) => currentContext)?.currentContext,
    clusters: new Map(lastFirst.flatMap(({ clusters }) => [...clusters])),
    users: new Map(lastFirst.flatMap(({ users }) => [...users])),
    contexts: new Map(lastFirst.flatMap(({ contexts }) => [...contexts])),
  };
}

/** Gives none if the file does not exist. */
async function readOne(file: string, machine: Machine): Promise<Kubeconfig[]> {
  const paths = pathsOf(machine);
  const locate: Locate = (path) => path && paths.resolve(paths.dirname(file), path);
  try {
    const top = new YamlFields(readYaml(await loadTextOrPipe(file, LIMITS.kubeconfigBytes)));
    if ((top.text('kind') ?? 'Config') !== 'Config') throw new Misshapen('its `kind` is not Config');
    return [
      {
        currentContext: top.text('current-context'),
        clusters: named(top, 'cluster', (fields) => clusterOf(fields, locate)),
        users: named(top, 'user', (fields) => userOf(fields, locate, machine)),
        contexts: named(top, 'context', contextOf),
      },
    ];
  } catch (error) {
    if (error instanceof UnreadableFile && error.absent) return [];
    throw kubeconfigProblem(
      `The kubeconfig ${file} cannot be read: ${messageOf(error)}.`,
      'Mend the file, or have your cluster write a new one. `kubectl config view --kubeconfig FILE` checks it.',
    );
  }
}

function named<Entry>(
  top: YamlFields,
  what: string,
  read: (fields: YamlFields) => Entry,
): Map<string, Entry> {
  const entries = new Map<string, Entry>();
  for (const item of top.mappings(`${what}s`)) {
    const name = item.text('name') ?? '';
    if (entries.has(name)) throw new Misshapen(`it has two ${what}s named "${printable(name)}"`);
    entries.set(name, read(item.mapping(what) ?? new YamlFields()));
  }
  return entries;
}

/* eslint-disable @typescript-eslint/explicit-function-return-type -- The types above derive from these. */

function contextOf(fields: YamlFields) {
  return { cluster: fields.text('cluster'), user: fields.text('user') };
}

function clusterOf(fields: YamlFields, locate: Locate) {
  return {
    server: fields.text('server'),
    tlsServerName: fields.text('tls-server-name'),
    insecure: fields.flag('insecure-skip-tls-verify'),
    caFile: locate(fields.text('certificate-authority')),
    caData: fields.base64('certificate-authority-data'),
    proxyUrl: fields.text('proxy-url'),
    disableCompression: fields.flag('disable-compression'),
    execConfig: fields
      .mappings('extensions')
      .find((extension) => extension.text('name') === 'client.authentication.k8s.io/exec')
      ?.json('extension'),
  };
}

function userOf(fields: YamlFields, locate: Locate, machine: Machine) {
  const [exec, provider, extra] = ['exec', 'auth-provider', 'as-user-extra'].map((name) =>
    fields.mapping(name),
  );
  return {
    token: fields.text('token'),
    tokenFile: locate(fields.text('tokenFile')),
    certificateFile: locate(fields.text('client-certificate')),
    certificateData: fields.base64('client-certificate-data'),
    keyFile: locate(fields.text('client-key')),
    keyData: fields.base64('client-key-data'),
    username: fields.text('username'),
    password: fields.text('password'),
    as: fields.text('as'),
    asUid: fields.text('as-uid'),
    asGroups: fields.texts('as-groups'),
    asExtra: Object.fromEntries(extra?.names.map((name) => [name, extra.texts(name)]) ?? []),
    authProvider: provider && {
      name: provider.text('name'),
      idToken: provider.mapping('config')?.text('id-token'),
    },
    exec: exec && execOf(exec, locate, machine),
  };
}

function execOf(fields: YamlFields, locate: Locate, machine: Machine) {
  const command = fields.text('command');
  // A bare name is looked for on PATH.
  const isPath = command !== undefined && pathsOf(machine).basename(command) !== command;
  const env = fields.mappings('env').map((one) => [one.text('name') ?? '', one.text('value') ?? ''] as const);
  return {
    apiVersion: fields.text('apiVersion'),
    command: isPath ? locate(command) : command,
    args: fields.texts('args'),
    env: Object.fromEntries(env),
    installHint: fields.text('installHint'),
    provideClusterInfo: fields.flag('provideClusterInfo'),
    needsTerminal: fields.text('interactiveMode') === 'Always',
  };
}
