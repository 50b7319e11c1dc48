import * as checks from '../model/checks.ts';
import type { Attributes, Draft } from '../model/schema.ts';
import { withoutFinalLineBreak, withoutQuotes } from '../model/tidy.ts';
import { STRAYS_IN_HOP } from './strays.ts';

/** "1m 30s" and "30 s". */
const tidyDuration = (text: string): string => text.replace(/(?<=\d) (?=[a-z])|(?<=[a-z]) (?=\d)/g, '');

const HOP_ATTRIBUTES = {
  hostname: {
    type: 'string',
    presence: 'optional',
    check: checks.checkHostname,
    description: 'Name, address or ssh_config alias of the host.',
  },
  port: {
    type: 'number',
    presence: 'optional',
    check: checks.checkPort,
    description: 'SSH port. Default 22.',
  },
  username: {
    type: 'string',
    presence: 'optional',
    check: checks.checkUsername,
    description: 'User to log in as. Default: the current user.',
  },
  password: {
    type: 'string',
    presence: 'optional',
    verbatim: true,
    tidy: withoutFinalLineBreak,
    sensitive: true,
    description: 'Password. It also answers a keyboard-interactive password prompt.',
  },
  private_key: {
    type: 'string',
    presence: 'optional',
    verbatim: true,
    sensitive: true,
    check: checks.checkPrivateKey,
    description: 'Text of a private key, in OpenSSH, PKCS#1, SEC1 or PKCS#8 format.',
  },
  private_key_file: {
    type: 'string',
    presence: 'optional',
    tidy: withoutQuotes,
    check: checks.checkPath,
    description: "Path of a private key, read again at each dial. Default: ssh's identity files.",
  },
  passphrase: {
    type: 'string',
    presence: 'optional',
    verbatim: true,
    sensitive: true,
    description: 'Decrypts the private key.',
  },
  certificate: {
    type: 'string',
    presence: 'optional',
    check: checks.checkCertificate,
    description: 'Text of an OpenSSH user certificate.',
  },
  certificate_file: {
    type: 'string',
    presence: 'optional',
    tidy: withoutQuotes,
    check: checks.checkPath,
    description: 'Path of an OpenSSH user certificate. Default: `<key file>-cert.pub`.',
  },
  use_agent: {
    type: 'bool',
    presence: 'optional',
    description: "Offer the SSH agent's keys. Default `true`.",
  },
  agent_socket: {
    type: 'string',
    presence: 'optional',
    tidy: withoutQuotes,
    check: checks.checkPath,
    description: "The agent's socket. Default: `SSH_AUTH_SOCK`; on Windows the OpenSSH pipe, then Pageant.",
  },
  host_key: {
    type: 'string',
    presence: 'optional',
    tidy: checks.tidyHostKey,
    check: checks.checkHostKey,
    description:
      'Trusted host keys, one a line: a public key, a `SHA256:` fingerprint or a known_hosts line ' +
      '(`@cert-authority` too). When set, nothing else is trusted.',
  },
  known_hosts_file: {
    type: 'string',
    presence: 'optional',
    tidy: withoutQuotes,
    check: checks.checkPath,
    description: "A known_hosts file, which is read and never written. Default: ssh's user and global files.",
  },
  host_key_policy: {
    type: 'string',
    presence: 'optional',
    tidy: (policy) => policy.toLowerCase().replace('_', '-'),
    check: checks.checkHostKeyPolicy,
    description:
      'For a host that is not known: `remember` (default) trusts it only if the next run can check its key, and ' +
      'sends it no password. `accept-new` always trusts it, and `strict` never does. `insecure` checks nothing, ' +
      'not even a changed key.',
  },
} as const satisfies Attributes;

/** The provider block, and a tunnel's `bastion`. */
export const BASTION_ATTRIBUTES = {
  ...HOP_ATTRIBUTES,
  fallback_hostnames: {
    type: 'list of string',
    presence: 'optional',
    check: checks.checkFallbacks,
    description:
      'More bastions, each `host`, `host:port` or an ssh_config alias, in order of preference. They share ' +
      'every other setting, `host_key` included. Changing them moves no local port.',
  },
  via: {
    type: { nesting: 'list', attributes: HOP_ATTRIBUTES, strays: STRAYS_IN_HOP },
    presence: 'optional',
    description: 'Hops passed before this one, first to last. They inherit nothing.',
  },
  proxy_command: {
    type: 'list of string',
    presence: 'optional',
    verbatim: true,
    check: checks.checkCommand,
    description:
      'Program and arguments whose stdin and stdout lead to the first hop. `%h`, `%p` and `%r` expand. ' +
      'No shell runs it.',
  },
  before_connect_command: {
    type: 'list of string',
    presence: 'optional',
    verbatim: true,
    check: checks.checkCommand,
    description: 'Program and arguments run before each dial, to push or renew a short-lived key.',
  },
  command_env: {
    type: 'map of string',
    presence: 'optional',
    sensitive: true,
    check: checks.checkCommandEnv,
    description:
      "Extra environment for `proxy_command`, `before_connect_command` and ssh_config's ProxyCommand.",
  },
  proxy_url: {
    type: 'string',
    presence: 'optional',
    sensitive: true,
    check: checks.checkProxyUrl,
    description:
      'An `http://`, `https://` or `socks5://` proxy to the first hop, with credentials if it needs any.',
  },
  ssh_config_file: {
    type: 'string',
    presence: 'optional',
    tidy: withoutQuotes,
    check: checks.checkPath,
    description: 'The ssh_config to read; `"none"` reads none. Default: ssh\'s user and global files.',
  },
  connect_timeout: {
    type: 'string',
    presence: 'optional',
    tidy: tidyDuration,
    check: checks.checkPositiveDuration,
    description: 'Limit for opening a tunnel, retries included. Default `"30s"`.',
  },
  retry_login: {
    type: 'bool',
    presence: 'optional',
    description:
      'Also retry a refused login, for a bastion whose keys arrive after its sshd. Default `false`.',
  },
  keepalive_interval: {
    type: 'string',
    presence: 'optional',
    tidy: tidyDuration,
    check: checks.checkDuration,
    description:
      'Time between probes; three unanswered ones end the connection. Default `"10s"`; `"0s"` sends none.',
  },
  linger: {
    type: 'string',
    presence: 'optional',
    tidy: tidyDuration,
    check: checks.checkDuration,
    description: 'Keep the login, but not the ports, this long after the last run. Default `"0s"`.',
  },
} as const satisfies Attributes;

export type BastionDraft = Draft<typeof BASTION_ATTRIBUTES>;
