import type {
  AlgorithmLists,
  ConfigNote,
  ControlMaster,
  KnownHostsCommand,
  LoginRules,
} from '../../legs/ssh/spec.ts';
import type { HostKeyPolicy } from '../../model/bastion-settings.ts';
import { isIpv6Address } from '../../model/checks.ts';
import type { Problem } from '../../model/problem.ts';
import { type Machine, verbatimVariable } from '../../system/machine.ts';
import { pathsOf } from '../../system/paths.ts';
import { controlMasterOf } from './control-path.ts';
import { evaluate, type HostLookup, type ProxyOrigin } from './evaluate.ts';
import { knownHostsCommandOf } from './known-hosts-command.ts';
import { configError, onlyWordOf, wordsOf, type Line } from './lines.ts';
import type { Options, Query } from './options.ts';
import { parseProxyJump } from './proxy-jump.ts';
import { expand, expandPath, tokensOf, type Tokens } from './tokens.ts';
import { checkUnknownKeywords, notesOnUnavailable } from './unused-keywords.ts';

/** What ssh_config says of one host, expanded. A list is absent when it is not set, and empty for `none`. */
export interface HostConfig {
  readonly host: string;
  readonly port: number;
  readonly username?: string;
  readonly tokens: Tokens;
  readonly identityFiles?: readonly string[];
  readonly certificateFiles?: readonly string[];
  readonly identitiesOnly: boolean;
  readonly agents?: readonly string[];
  readonly loginRules: LoginRules;
  readonly requiredRsaBits?: number;
  readonly userKnownHostsFiles?: readonly string[];
  readonly globalKnownHostsFiles?: readonly string[];
  readonly knownHostsCommand?: KnownHostsCommand;
  readonly revocationFiles?: readonly string[];
  readonly checkHostIp: boolean;
  readonly hostKeyPolicy?: HostKeyPolicy;
  /** `UserKnownHostsFile none`. With nowhere to record a new host, ssh accepts none. */
  readonly recordsNoHosts: boolean;
  readonly hostKeyAlias?: string;
  readonly connectTimeoutMs?: number;
  readonly serverAliveIntervalMs?: number;
  readonly serverAliveCountMax?: number;
  readonly algorithms: AlgorithmLists;
  /** Set only if this machine connects to the host itself. */
  readonly resolver?: { readonly name: string; readonly family?: 4 | 6 };
  readonly controlMaster?: ControlMaster;
  readonly notes: readonly ConfigNote[];
  readonly warning?: Problem;
  readonly proxyCommand?: string;
  readonly proxyJump?: { readonly hops: readonly Query[]; readonly line: Line };
}

const PUBKEY_AUTHENTICATION = {
  yes: 'yes',
  true: 'yes',
  no: 'no',
  false: 'no',
  unbound: 'unbound',
  'host-bound': 'host-bound',
} as const;

// Nobody can be asked, so `ask` refuses. And `no` still refuses a changed key: it is often a leftover under
// `Host *`, and must not turn the check off for credentials that its author never thought of.
const POLICIES: Readonly<Record<string, HostKeyPolicy>> = {
  yes: 'strict',
  true: 'strict',
  ask: 'strict',
  'accept-new': 'accept-new',
  no: 'accept-new',
  off: 'accept-new',
  false: 'accept-new',
};

export async function lookUpHost(query: Query, way: ProxyOrigin, lookup: HostLookup): Promise<HostConfig> {
  const { machine } = lookup;
  const evaluation = await evaluate(query, way, lookup);
  const { options, canonical, unknownLines } = evaluation;
  const destination = options.destination();
  const tokens = tokensOf(destination, machine);
  const paths = (words: readonly string[], line: Line): string[] =>
    words.flatMap((word) => (isNone(word) ? [] : (expandPath(word, line, tokens, { machine }) ?? [])));
  const oneEachLine = (slot: string): string[] | undefined => {
    const lines = options.all(slot);
    return lines && [...new Set(lines.flatMap((line) => paths([onlyWordOf(line)], line)))];
  };
  const allOnOneLine = (slot: string): string[] | undefined => {
    const line = options.first(slot);
    return line && paths(wordsOf(line), line);
  };
  const connectTimeoutMs = options.milliseconds('connecttimeout');
  const proxy = way === 'own' ? proxyOf(options.first('proxy'), tokens) : {};
  const isDirect = way === 'own' && !options.hasProxy();
  const resolver = {
    name: destination.host + (canonical.isAbsolute ? '.' : ''),
    family: options.addressFamily(),
  };
  return {
    host: destination.host,
    port: destination.port,
    username: destination.username,
    tokens,
    identityFiles: oneEachLine('identityfile'),
    certificateFiles: oneEachLine('certificatefile'),
    identitiesOnly: options.flag('identitiesonly') ?? false,
    agents: agentsOf(options.first('identityagent'), tokens, machine),
    loginRules: loginRulesOf(options),
    requiredRsaBits: options.count('requiredrsasize'),
    userKnownHostsFiles: allOnOneLine('userknownhostsfile'),
    globalKnownHostsFiles: allOnOneLine('globalknownhostsfile'),
    knownHostsCommand: knownHostsCommandOf(options, tokens, machine),
    revocationFiles: revocationFilesOf(options.first('revokedhostkeys'), tokens, machine),
    checkHostIp: (options.flag('checkhostip') ?? false) && isDirect,
    hostKeyPolicy: options.choice('stricthostkeychecking', POLICIES),
    recordsNoHosts: options.first('userknownhostsfile')?.rest.toLowerCase().split(/\s/)[0] === 'none',
    hostKeyAlias: destination.hostKeyAlias,
    connectTimeoutMs: connectTimeoutMs === 0 ? undefined : connectTimeoutMs,
    serverAliveIntervalMs: options.milliseconds('serveraliveinterval'),
    serverAliveCountMax: options.count('serveralivecountmax'),
    algorithms: algorithmsOf(options),
    resolver: isDirect ? resolver : undefined,
    controlMaster: controlMasterOf(evaluation, way, machine),
    notes: [
      ...(canonical.miss === undefined ? [] : [{ stage: 'resolve' as const, text: canonical.miss }]),
      ...notesOnUnavailable(options, proxy.proxyCommand !== undefined, machine),
    ],
    warning: checkUnknownKeywords(unknownLines),
    ...proxy,
  };
}

function loginRulesOf(options: Options): LoginRules {
  return {
    pubkeyAuthentication: options.choice('pubkeyauthentication', PUBKEY_AUTHENTICATION) ?? 'yes',
    passwordAuthentication: options.flag('passwordauthentication') ?? true,
    kbdInteractiveAuthentication: options.flag('kbdinteractiveauthentication') ?? true,
    kbdInteractiveDevices: options.word('kbdinteractivedevices'),
    preferredAuthentications: options.word('preferredauthentications')?.split(','),
    batchMode: options.flag('batchmode') ?? false,
    numberOfPasswordPrompts: options.count('numberofpasswordprompts') ?? 3,
  };
}

/** Unlike other files, one of these may not be passed over for want of a home folder. */
function revocationFilesOf(line: Line | undefined, tokens: Tokens, machine: Machine): string[] | undefined {
  if (!line) return undefined;
  return wordsOf(line).flatMap((word) => {
    const path = isNone(word) ? [] : expandPath(word, line, tokens, { machine });
    if (path === undefined)
      throw configError(line, 'The "~" of RevokedHostKeys has no home folder.', 'Set HOME.');
    return path;
  });
}

function algorithmsOf(options: Options): AlgorithmLists {
  return {
    kex: options.word('kexalgorithms'),
    ciphers: options.word('ciphers'),
    macs: options.word('macs'),
    hostKey: options.word('hostkeyalgorithms'),
    publicKey: options.word('pubkeyacceptedalgorithms'),
    caSignature: options.word('casignaturealgorithms'),
  };
}

function agentsOf(line: Line | undefined, tokens: Tokens, machine: Machine): string[] | undefined {
  if (!line) return undefined;
  const word = onlyWordOf(line);
  if (word === 'SSH_AUTH_SOCK') return undefined;
  if (isNone(word)) return [];
  const socket = /^\$\w+$/.test(word)
    ? verbatimVariable(machine, word.slice(1))
    : expandPath(word, line, tokens, { machine });
  return socket === undefined ? [] : [pathsOf(machine).resolve(machine.cwd, socket)];
}

function proxyOf(line: Line | undefined, tokens: Tokens): Pick<HostConfig, 'proxyCommand' | 'proxyJump'> {
  if (!line) return {};
  if (line.keyword === 'proxycommand') {
    if (line.rest === '') throw configError(line, 'ProxyCommand has no value.', 'Give it one.');
    return isNone(line.rest)
      ? {}
      : { proxyCommand: expand(line.rest, line, tokens, { plainNamesOnly: true }) };
  }
  const hops = parseProxyJump(line).map(({ host, port, username }) => ({
    host: isIpv6Address(host) ? host : expand(host, line, tokens, { plainNamesOnly: true }),
    port: port === undefined ? undefined : Number(expand(port, line, tokens)),
    username: username && expand(username, line, tokens),
  }));
  return hops.length === 0 ? {} : { proxyJump: { hops, line } };
}

function isNone(word: string): boolean {
  return word.toLowerCase() === 'none';
}
