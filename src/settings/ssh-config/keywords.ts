import type { Stage } from '../../model/problem.ts';

/** Keywords that are treated alike. The end of docs/guides/ssh-config.md is written from these. */
export type KeywordGroup = { readonly names: readonly string[]; readonly note: string } & (
  | { readonly status: 'honoured' | 'harmless' }
  | {
      readonly status: 'unavailable';
      /** A failure at this stage names the keyword. For `connect`, any failure does. */
      readonly stage: Stage;
      /** Distributions turn it on for everyone, so a line of the system's files tells nothing. */
      readonly onByDistributions?: boolean;
    }
);

const honoured = (names: string, note: string): KeywordGroup => ({
  status: 'honoured',
  names: names.split(' '),
  note,
});
const harmless = (names: string, note: string): KeywordGroup => ({
  status: 'harmless',
  names: names.split(' '),
  note,
});
const unavailable = (names: string, stage: Stage, note: string, onByDistributions = false): KeywordGroup => ({
  status: 'unavailable',
  names: names.split(' '),
  stage,
  note,
  onByDistributions,
});

/**
 * Every keyword of OpenSSH 10.5's readconf.c, and those that Apple, Debian and Red Hat add. One that can make
 * ssh refuse a host or withhold a credential must be honoured.
 */
export const KEYWORD_GROUPS: readonly KeywordGroup[] = [
  honoured(
    'Host Match Tag',
    '`Match` takes `all`, `canonical`, `final`, `exec`, `host`, `originalhost`, `user`, `localuser`, ' +
      '`localnetwork`, `tagged`, `sessiontype`, `command` and `version`, each with `!`. A tunnel has the ' +
      'session type `none`, no command and no OpenSSH version.',
  ),
  honoured('Include', 'It takes globs, tokens and variables, and works inside blocks.'),
  honoured('IgnoreUnknown', 'It ends the error or warning about unknown keywords on later lines.'),
  honoured('RefuseConnection', 'Nothing connects, and the error shows its message.'),
  honoured('HostName Port User', 'HCL and the `JUMPHOST_` variables override the port and the user.'),
  honoured('AddressFamily', 'It applies to a host that this machine connects to directly.'),
  honoured(
    'CanonicalizeHostname CanonicalDomains CanonicalizeMaxDots CanonicalizeFallbackLocal CanonicalizePermittedCNAMEs',
    'The canonical name is the one that known_hosts, certificates and `Host` lines are matched against.',
  ),
  honoured('ProxyJump ProxyCommand', 'The first of the two wins. A jump host is looked up in turn.'),
  honoured('ControlPath', 'See [A login that ssh holds open](#a-login-that-ssh-holds-open).'),
  honoured(
    'ConnectTimeout ServerAliveInterval ServerAliveCountMax',
    '`ConnectTimeout` limits one attempt at one hop.',
  ),
  honoured(
    'UserKnownHostsFile GlobalKnownHostsFile KnownHostsCommand HostKeyAlias StrictHostKeyChecking CheckHostIP RevokedHostKeys',
    'See [Host keys](host-keys.md).',
  ),
  honoured('FingerprintHash', 'It sets the form of `%f` in `KnownHostsCommand`. Messages always use SHA256.'),
  honoured('RequiredRSASize', 'It applies to host keys and to your own keys, and is never below 1,024 bits.'),
  honoured(
    'KexAlgorithms Ciphers MACs HostKeyAlgorithms PubkeyAcceptedAlgorithms CASignatureAlgorithms',
    'Lists take `+`, `-` and `^`. Names that the provider lacks are dropped.',
  ),
  honoured('IdentityFile IdentitiesOnly IdentityAgent CertificateFile', 'See [Logging in](login.md).'),
  honoured(
    'PubkeyAuthentication PasswordAuthentication KbdInteractiveAuthentication KbdInteractiveDevices PreferredAuthentications NumberOfPasswordPrompts BatchMode',
    'A password or key that HCL or a `JUMPHOST_` variable gives is used all the same.',
  ),

  unavailable(
    'ProxyUseFdpass',
    'connect',
    'Use a ProxyCommand that carries the connection on its standard input and output, such as nc without -F.',
  ),
  unavailable(
    'BindAddress BindInterface',
    'connect',
    'The system chooses the source address. A ProxyCommand such as "nc -s ADDRESS %h %p" can choose another.',
  ),
  unavailable(
    'VerifyHostKeyDNS',
    'host key',
    'SSHFP records are not looked up. Put the key in known_hosts, or pin it with host_key.',
  ),
  unavailable(
    'NoHostAuthenticationForLocalhost',
    'host key',
    'Keys are checked on loopback too. HostKeyAlias gives each forwarded host a name of its own.',
  ),
  unavailable('PKCS11Provider SecurityKeyProvider UseKeychain', 'login', 'Load the key into an agent.'),
  unavailable(
    'GSSAPIAuthentication GSSAPIKeyExchange',
    'login',
    'There is no Kerberos login. Use a key, a certificate or a password.',
    true,
  ),
  unavailable('HostbasedAuthentication', 'login', 'Use a key, a certificate or a password.'),

  harmless(
    'LocalForward DynamicForward RemoteForward ClearAllForwardings ExitOnForwardFailure GatewayPorts PermitRemoteOpen StreamLocalBindMask StreamLocalBindUnlink Tunnel TunnelDevice ChannelTimeout',
    "These concern ssh's own forwards. Use `jumphost_ssh`, `jumphost_socks` and `jumphost_reverse`.",
  ),
  harmless(
    'ForwardAgent ForwardX11 ForwardX11Timeout ForwardX11Trusted XAuthLocation GSSAPIDelegateCredentials',
    'No agent, display or ticket is ever forwarded.',
  ),
  harmless(
    'SessionType RemoteCommand RequestTTY SendEnv SetEnv StdinNull EscapeChar EnableEscapeCommandline ObscureKeystrokeTiming ForkAfterAuthentication LocalCommand PermitLocalCommand',
    'A tunnel has no shell or terminal, and runs no command after the login.',
  ),
  harmless(
    'ControlMaster ControlPersist',
    'The provider never becomes a master. `linger` keeps its own login between runs.',
  ),
  harmless(
    'HashKnownHosts UpdateHostKeys AddKeysToAgent',
    "The provider never writes to ssh's known_hosts files or adds to an agent.",
  ),
  harmless('ConnectionAttempts', 'The provider tries again until `connect_timeout`.'),
  harmless(
    'Compression IPQoS TCPKeepAlive RekeyLimit VersionAddendum AppleMultipath',
    'These tune the connection. The provider does not compress, and rekeys when the server asks.',
  ),
  harmless(
    'LogLevel LogVerbose SyslogFacility VisualHostKey WarnWeakCrypto',
    'These change only what ssh prints.',
  ),
  harmless(
    'EnableSSHKeysign HostbasedAcceptedAlgorithms GSSAPIClientIdentity GSSAPIServerIdentity GSSAPIKexAlgorithms GSSAPIRenewalForcesRekey GSSAPITrustDNS',
    'These adjust login methods that the provider never uses.',
  ),
  harmless(
    'Protocol Cipher CompressionLevel FallBackToRsh UseRsh UseRoaming UsePrivilegedPort UseBlacklistedKeys GlobalKnownHostsFile2 UserKnownHostsFile2 RhostsAuthentication RhostsRSAAuthentication RSAAuthentication AFSTokenPassing KerberosAuthentication KerberosTGTPassing',
    'These are obsolete, and ssh ignores them too.',
  ),
];

/** Other names for a keyword, each with the usual one. */
export const KEYWORD_ALIASES: Readonly<Record<string, string>> = {
  ChallengeResponseAuthentication: 'KbdInteractiveAuthentication',
  SkeyAuthentication: 'KbdInteractiveAuthentication',
  TISAuthentication: 'KbdInteractiveAuthentication',
  DSAAuthentication: 'PubkeyAuthentication',
  HostbasedKeyTypes: 'HostbasedAcceptedAlgorithms',
  IdentityFile2: 'IdentityFile',
  KeepAlive: 'TCPKeepAlive',
  ProtocolKeepAlives: 'ServerAliveInterval',
  PubkeyAcceptedKeyTypes: 'PubkeyAcceptedAlgorithms',
  RSAMinSize: 'RequiredRSASize',
  SetupTimeOut: 'ServerAliveInterval',
  SmartcardDevice: 'PKCS11Provider',
};

export const KEYWORD_NAMES: readonly string[] = [
  ...KEYWORD_GROUPS.flatMap(({ names }) => names),
  ...Object.keys(KEYWORD_ALIASES),
];

const USUAL_NAMES = new Map(
  KEYWORD_NAMES.map((name) => [name.toLowerCase(), (KEYWORD_ALIASES[name] ?? name).toLowerCase()]),
);

/** Takes and gives lower case. Undefined if it is no keyword. */
export function usualNameOf(keyword: string): string | undefined {
  return USUAL_NAMES.get(keyword);
}
