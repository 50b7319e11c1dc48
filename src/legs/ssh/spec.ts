import { type Address, formatAddress } from '../../model/address.ts';
import type { HostKeyPolicy } from '../../model/bastion-settings.ts';
import type { PublishedHostKeys } from '../../model/host-keys.ts';
import type { Problem, SettingPath, Stage } from '../../model/problem.ts';
import type { Command, LegSpec } from '../../model/route.ts';

export const SSH = 'ssh';
/** ssh reads no smaller key, whatever RequiredRSASize says. */
export const LEAST_RSA_BITS = 1024;

/** One SSH hop. */
export interface SshSpec extends LegSpec {
  readonly kind: typeof SSH;
  readonly host: string;
  readonly port: number;
  readonly username: string;
  /** Where HCL describes it: `[]` for the bastion, `['via', 0]` for a hop, absent for a ProxyJump. */
  readonly setting?: SettingPath;
  readonly login: LoginSpec;
  readonly trust: HostKeyTrust;
  readonly algorithms: AlgorithmLists;
  /** The least size of an RSA key, the host's or the user's. */
  readonly requiredRsaBits: number;
  /** What this machine asks its resolver for. Absent if another leg leads to the host. */
  readonly resolver?: { readonly name: string; readonly family?: 4 | 6 };
  readonly controlMaster?: ControlMaster;
  readonly configNotes: readonly ConfigNote[];
  /** Given once, at the first dial. */
  readonly configWarning?: Problem;
  /** ssh_config's ConnectTimeout: the limit for one attempt's connection and key exchange. */
  readonly attemptTimeoutMs?: number;
  /** An interval of 0 sends no probes. */
  readonly keepalive: { readonly intervalMs: number; readonly countMax: number };
}

/** ssh_config's ControlPath. */
export interface ControlMaster {
  /** Where a master's socket may be. */
  readonly paths: readonly string[];
  /** Why a master there cannot stand in for the hop's login, as a clause. */
  readonly obstacle?: string;
  /** `StrictHostKeyChecking no`. */
  readonly passesChangedKeys: boolean;
}

/** A fact about ssh_config that may explain a failure at `stage`. One for `connect` may explain any. */
export interface ConfigNote {
  readonly stage: Stage;
  readonly text: string;
}

/** `configured` is HCL or a `JUMPHOST_` variable: if that cannot be used, it is an error and not a skip. */
export type SettingOrigin = 'configured' | 'ssh_config' | 'default';

/** A key or certificate, given as text or as a file that is read again at each dial. */
export type KeySource =
  | { readonly origin: SettingOrigin; readonly text: string }
  | { readonly origin: SettingOrigin; readonly path: string };

/** What ssh_config alone allows, under the names of its keywords. Credentials in HCL override it. */
export interface LoginRules {
  readonly pubkeyAuthentication: 'yes' | 'no' | 'unbound' | 'host-bound';
  readonly passwordAuthentication: boolean;
  readonly kbdInteractiveAuthentication: boolean;
  readonly kbdInteractiveDevices?: string;
  readonly preferredAuthentications?: readonly string[];
  readonly batchMode: boolean;
  readonly numberOfPasswordPrompts: number;
}

export interface LoginSpec extends LoginRules {
  /** In the order to try them. */
  readonly keys: readonly KeySource[];
  /** Besides `<key file>-cert.pub`. */
  readonly certificates: readonly KeySource[];
  readonly passphrase?: string;
  readonly password?: string;
  /** Socket paths, Windows pipes or `pageant`; the first that answers is used. */
  readonly agents: readonly string[];
  /** HCL asks for the agent, with `agent_socket` or `use_agent = true`. */
  readonly agentConfigured: boolean;
  /** Offer only those of the agent's identities that `keys` names. */
  readonly identitiesOnly: boolean;
}

export interface HostKeyTrust {
  readonly policy: HostKeyPolicy;
  /** The text of `host_key`. When set, nothing else is trusted. */
  readonly pinned?: string;
  /** The keys that the cloud publishes for the machine, as a dial found them. */
  readonly published?: PublishedHostKeys;
  /** Read and never written. */
  readonly knownHostsFiles: readonly { readonly origin: SettingOrigin; readonly path: string }[];
  readonly knownHostsCommand?: KnownHostsCommand;
  /** No `known_hosts_file`, UserKnownHostsFile or KnownHostsCommand says where the host's keys are. */
  readonly usesDefaultSources: boolean;
  /** RevokedHostKeys: lists of keys, and KRLs. They count against `host_key` too. */
  readonly revocationFiles: readonly string[];
  /** The address that was connected to must not be known with another key. */
  readonly checkHostIp: boolean;
  /** The provider's own known_hosts file; absent when the user has no state folder. */
  readonly ownFile?: string;
  /** The variable, such as `CI`, which shows that this machine and that file may be gone by the next run. */
  readonly automation?: string;
  /** HostKeyAlias: looked up in place of the host and port. */
  readonly alias?: string;
}

/** The letters of KnownHostsCommand's tokens that have a value only during a dial. */
export const KEY_TOKENS = 'HIfKt';

export interface KnownHostsCommand {
  /** Its arguments still hold the KEY_TOKENS, and `%%` for a percent sign. */
  readonly command: Command;
  /** For `%f`. */
  readonly fingerprintHash: 'sha256' | 'md5';
  /** Its file and line. */
  readonly place: string;
}

/** As ssh_config writes them, a leading `+`, `-` or `^` and wildcards included. */
export interface AlgorithmLists {
  readonly kex?: string;
  readonly ciphers?: string;
  readonly macs?: string;
  readonly hostKey?: string;
  readonly publicKey?: string;
  readonly caSignature?: string;
}

export function sshSpec(hop: Omit<SshSpec, keyof LegSpec>): SshSpec {
  return { kind: SSH, name: formatHop(hop), ...hop };
}

export function isSshSpec(spec: LegSpec): spec is SshSpec {
  return spec.kind === SSH;
}

export function formatHop(hop: Address & { readonly username: string }): string {
  return `${hop.username}@${formatAddress(hop)}`;
}

/** How known_hosts names a host. */
export function knownHostsName(host: string, port: number): string {
  return (port === 22 ? host : `[${host}]:${port}`).toLowerCase();
}

/** The name under which the hop's key is looked up and remembered. */
export function lookupName({ trust, host, port }: SshSpec): string {
  return trust.alias?.toLowerCase() ?? knownHostsName(host, port);
}

/** Where HCL has, or would have, this setting of the hop. */
export function settingOf(hop: SshSpec, name: string): SettingPath | undefined {
  return hop.setting && [...hop.setting, name];
}
