/** Every error and warning has one of these titles; docs/guides/troubleshooting.md has a section for each. */
export const TITLES = {
  'invalid-setting': 'Invalid setting',
  'no-bastion': 'No bastion is named',
  'ssh-config': 'Cannot use ssh_config',
  'ssh-config-keyword': 'ssh_config has an unknown keyword',
  'ssh-config-refuses': 'ssh_config refuses this connection',
  'unknown-settings': 'The settings of the tunnel are not known yet',
  limit: 'A limit was reached',
  'slow-local-work': 'The time ran out on this machine',

  'name-not-found': 'The name of the bastion did not resolve',
  unreachable: 'Cannot reach the bastion',
  proxy: 'The proxy did not connect',
  'proxy-command': 'The proxy command failed',
  'before-connect': 'The command before connecting failed',
  handshake: 'The SSH handshake failed',
  'connection-lost': 'The connection to the bastion was lost',
  'fell-back': 'A fallback bastion is in use',
  'no-bastion-works': 'None of the bastions could be used',

  'host-key-unknown': 'The host key is not known',
  'host-key-changed': 'The host key does not match',
  'host-key-revoked': 'The host key is revoked',
  'host-key-too-small': 'The host key is too small',
  'host-certificate': 'The host certificate is not valid',
  'host-key-accepted': 'A new host key was trusted',
  'known-hosts': 'Cannot use a known_hosts file',
  'known-hosts-command': 'KnownHostsCommand failed',
  'revocation-file': 'Cannot use the list of revoked host keys',

  'unusable-key': 'Cannot use the key',
  'answer-needed': 'The login needs a passphrase or code',
  'approval-needed': 'The login was not approved in time',
  'login-refused': 'The bastion refused the login',

  'forwarding-refused': 'The bastion refused to forward',
  'target-unreachable': 'The bastion cannot reach the target',
  'direct-unreachable': 'This machine cannot reach the target',
  'target-not-allowed': 'The target is not in the allow list',
  'bad-greeting': 'The proxy did not understand a client',
  'service-unreachable': 'Cannot reach the local service',
  'connection-cut': 'A connection was broken off',
  'bytes-lost': 'Data did not reach the target',

  'aws-credentials': 'Cannot get credentials for AWS',
  'aws-denied': 'AWS denied a permission',
  'aws-unreachable': 'Cannot reach AWS',
  'aws-refused': 'AWS refused the request',
  'aws-instance': 'The instance is not available',
  'ssm-session': 'The SSM session failed',

  'google-credentials': 'Cannot get credentials for Google Cloud',
  'google-denied': 'Google Cloud denied a permission',
  'google-unreachable': 'Cannot reach Google Cloud',
  'google-refused': 'Google Cloud refused the request',
  'google-instance': 'The instance or destination group is not available',

  'azure-credentials': 'Cannot get credentials for Azure',
  'azure-denied': 'Azure denied a permission',
  'azure-unreachable': 'Cannot reach Azure',
  'azure-refused': 'Azure refused the request',
  'azure-target': 'The VM or cluster is not running',

  'no-cluster': 'No cluster is named',
  kubeconfig: 'Cannot use the kubeconfig',
  'cluster-unreachable': 'Cannot reach the API server',
  'cluster-certificate': "The API server's certificate is not trusted",
  'cluster-credentials': 'Cannot get credentials for the cluster',
  'cluster-login-refused': 'The cluster refused the login',
  'cluster-forbidden': 'The cluster denied a permission',
  'not-in-cluster': 'The cluster has no such target',
  'no-ready-pod': 'No pod is ready',
  'pod-unreachable': 'Cannot connect to the pod',
  'cluster-changed': 'The saved plan is for another cluster',

  'port-held': 'The port is in use',
  'first-choice-taken': 'The first choice of port is taken',
  'cannot-listen': 'Cannot listen',
  'remote-listen-refused': 'The bastion refused to listen',
  'exposed-port': 'The tunnel is open to other machines',
  'access-refused': 'A connection to the tunnel was refused',
  'callers-unknown': 'Cannot tell who connects to a port',
  'leads-nowhere': 'The port leads nowhere',

  'secret-would-be-stored': 'The state would hold a secret',
  'secret-not-stored': 'The state does not hold a secret that is needed',
  'bastion-changed': 'The saved plan is for another bastion',
  'may-not-resume': 'A saved plan may not reopen this tunnel',
  'plan-unreadable': 'Cannot read the saved plan',
  'command-unreadable': 'Cannot tell what Terraform was asked to do',

  'runtime-folder': 'Cannot use the runtime folder',
  'sidecar-failed': 'The sidecar failed',
  cancelled: 'Cancelled',
  internal: 'Internal error in the provider',
} as const;

export type ProblemCode = keyof typeof TITLES;

export type Stage = 'resolve' | 'connect' | 'host key' | 'certificate' | 'login' | 'forward' | 'listen';

/** Attribute names and list indexes, such as `['via', 0, 'password']`. */
export type SettingPath = readonly (string | number)[];

/** An error or warning as plain data, so that it can cross the control socket. It holds no secret. */
export interface Problem {
  readonly code: ProblemCode;
  /** What happened, in whole sentences. */
  readonly cause: string;
  /** What the user can do about it. */
  readonly remedy: string;
  readonly stage?: Stage;
  /** From `describeHop`. */
  readonly hop?: string;
  /** The setting at fault, within the provider block or `bastion`. */
  readonly bastionSetting?: SettingPath;
  /** The attribute at fault in the tunnel's own block; `target` is whichever attribute names the target. */
  readonly tunnelSetting?: string;
  /** Trying again may help, as with a bastion that is still booting. */
  readonly transient?: boolean;
  /** The host was reached, and nothing listens on the port. */
  readonly connectionRefused?: boolean;
  /** Bytes that a client had written may not have arrived, and the client may not know. */
  readonly lostBytes?: boolean;
}

export class JumphostError extends Error {
  readonly problem: Problem;

  constructor(problem: Problem, options?: ErrorOptions) {
    super(`${TITLES[problem.code]}: ${problem.cause}`, options);
    this.problem = problem;
  }
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

/** The `code` of a system error, such as `ENOENT`. */
export function errnoOf(error: unknown): string | undefined {
  const code = (error as { code?: unknown } | null | undefined)?.code;
  return typeof code === 'string' ? code : undefined;
}

export function problemOf(error: unknown): Problem {
  if (error instanceof JumphostError) return error.problem;
  if ((error as { name?: unknown } | null | undefined)?.name === 'AbortError') {
    return { code: 'cancelled', cause: 'The operation was interrupted.', remedy: 'Run it again.' };
  }
  return { code: 'internal', cause: messageOf(error), remedy: 'Please report this as a bug.' };
}

/** The text under a problem's title. */
export function detailOf({ cause, remedy, hop, stage }: Problem): string {
  const place = [hop && `Hop: ${hop}`, stage && `Stage: ${stage}`].filter(Boolean).join('\n');
  return [cause, remedy, place].filter(Boolean).join('\n\n');
}
