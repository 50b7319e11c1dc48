import {
  type ControlMaster,
  LEAST_RSA_BITS,
  type LoginSpec,
  type SettingOrigin,
  sshSpec,
  type SshSpec,
  type HostKeyTrust,
} from '../legs/ssh/spec.ts';
import { automationVariable } from '../system/automation.ts';
import { variable, type Machine } from '../system/machine.ts';
import { ownKnownHostsFile, pathsOf, systemSshFiles, userSshFiles } from '../system/paths.ts';
import type { HostConfig } from './ssh-config/host-config.ts';
import { invalidSetting } from '../model/setting.ts';
import type { WrittenHop } from './written-hop.ts';

const DEFAULT_KEEPALIVE = { intervalMs: 10_000, countMax: 3 };
const DEFAULT_IDENTITIES = ['id_rsa', 'id_ecdsa', 'id_ecdsa_sk', 'id_ed25519', 'id_ed25519_sk'];
const WINDOWS_AGENTS = ['\\\\.\\pipe\\openssh-ssh-agent', 'pageant'];

/** Takes each value from what was written, else from ssh_config, else from the defaults. */
export function resolveHop(
  written: WrittenHop,
  config: HostConfig,
  keepaliveMs: number | undefined,
  machine: Machine,
): SshSpec {
  if (config.username === undefined) {
    throw invalidSetting(
      written.setting && [...written.setting, 'username'],
      `No user is named for ${written.host}, and the user who runs Terraform has no name to fall back on.`,
      'Set username, or User in ssh_config.',
    );
  }
  return sshSpec({
    host: config.host,
    port: config.port,
    username: config.username,
    setting: written.setting,
    login: resolveSshLogin(written, config, machine),
    trust: trustOf(written, config, machine),
    algorithms: config.algorithms,
    requiredRsaBits: Math.max(LEAST_RSA_BITS, config.requiredRsaBits ?? 0),
    resolver: config.resolver,
    controlMaster: controlMasterFor(written, config),
    configNotes: config.notes,
    configWarning: config.warning,
    attemptTimeoutMs: config.connectTimeoutMs,
    keepalive: {
      intervalMs: keepaliveMs ?? config.serverAliveIntervalMs ?? DEFAULT_KEEPALIVE.intervalMs,
      countMax: config.serverAliveCountMax ?? DEFAULT_KEEPALIVE.countMax,
    },
  });
}

/** A master has not used what the settings give, and cannot show that it would have passed their checks. */
function controlMasterFor(written: WrittenHop, { controlMaster }: HostConfig): ControlMaster | undefined {
  const { password, keys, certificates, agentSocket, useAgent, hostKey, knownHostsFile } = written;
  if (!controlMaster) return undefined;
  if (password ?? keys ?? certificates ?? agentSocket ?? useAgent === false)
    return { ...controlMaster, obstacle: 'the settings name the credentials to log in with' };
  if (hostKey ?? knownHostsFile)
    return {
      ...controlMaster,
      obstacle: 'it cannot show a key to compare with host_key or known_hosts_file',
    };
  return controlMaster;
}

function resolveSshLogin(written: WrittenHop, config: HostConfig, machine: Machine): LoginSpec {
  return {
    keys: written.keys ?? filesOf(config.identityFiles, userSshFiles(machine, ...DEFAULT_IDENTITIES)),
    certificates: written.certificates ?? filesOf(config.certificateFiles, []),
    passphrase: written.passphrase,
    password: written.password,
    agents: agentsOf(written, config, machine),
    agentConfigured: written.useAgent ?? written.agentSocket !== undefined,
    identitiesOnly: config.identitiesOnly,
    ...config.loginRules,
  };
}

function agentsOf(written: WrittenHop, config: HostConfig, machine: Machine): readonly string[] {
  if (written.useAgent === false) return [];
  if (written.agentSocket !== undefined) return [written.agentSocket];
  // `use_agent = true` overrides `IdentityAgent none`.
  if (config.agents && (config.agents.length > 0 || !written.useAgent)) return config.agents;
  const socket = variable(machine, 'SSH_AUTH_SOCK');
  if (machine.platform === 'win32') return [...new Set([socket ?? [], WINDOWS_AGENTS].flat())];
  return socket === undefined ? [] : [pathsOf(machine).resolve(machine.cwd, socket)];
}

function trustOf(written: WrittenHop, config: HostConfig, machine: Machine): HostKeyTrust {
  const policyOfConfig = config.recordsNoHosts && !written.knownHostsFile ? 'strict' : config.hostKeyPolicy;
  return {
    policy: written.policy ?? policyOfConfig ?? 'remember',
    pinned: written.hostKey,
    knownHostsFiles: written.knownHostsFile
      ? [{ origin: 'configured', path: written.knownHostsFile }]
      : [
          ...filesOf(config.userKnownHostsFiles, userSshFiles(machine, 'known_hosts', 'known_hosts2')),
          ...filesOf(
            config.globalKnownHostsFiles,
            systemSshFiles(machine, 'ssh_known_hosts', 'ssh_known_hosts2'),
          ),
        ],
    knownHostsCommand: config.knownHostsCommand,
    usesDefaultSources: !(written.knownHostsFile ?? config.userKnownHostsFiles ?? config.knownHostsCommand),
    revocationFiles: config.revocationFiles ?? [],
    checkHostIp: config.checkHostIp,
    ownFile: ownKnownHostsFile(machine),
    automation: automationVariable(machine),
    alias: config.hostKeyAlias,
  };
}

function filesOf(
  fromSshConfig: readonly string[] | undefined,
  defaults: readonly string[],
): { origin: SettingOrigin; path: string }[] {
  return (fromSshConfig ?? defaults).map((path) => ({
    origin: fromSshConfig ? 'ssh_config' : 'default',
    path,
  }));
}
