import { commandSpec } from '../legs/command/spec.ts';
import type { SshSpec } from '../legs/ssh/spec.ts';
import type { BastionSettings, HopSettings, SettingsSource } from '../model/bastion-settings.ts';
import { checkDuration, checkFallbacks, checkProxyUrl, splitHostAndPort } from '../model/checks.ts';
import { JumphostError } from '../model/problem.ts';
import { DEFAULT_CONNECT_TIMEOUT_MS, type LegSpec, type Path } from '../model/route.ts';
import { given, invalidSetting } from '../model/setting.ts';
import { proxyCommandOfSshConfig } from '../system/commands.ts';
import type { Machine } from '../system/machine.ts';
import { givenPath } from '../system/paths.ts';
import type { Bastion } from './bastion.ts';
import { followJumps } from './follow-jumps.ts';
import { blockIn, type BlockKind, carrierOfSsh } from './leg-blocks.ts';
import { proxyAt } from './proxy.ts';
import { resolveHop } from './resolve-hop.ts';
import { commandOf, connectTimeoutOf, durationOf, extraEnvOf } from './route-settings.ts';
import type { HostLookup } from './ssh-config/evaluate.ts';
import { ConfigFiles } from './ssh-config/files.ts';
import type { HostConfig } from './ssh-config/host-config.ts';
import { expandArgument } from './ssh-config/tokens.ts';
import { withEnvironment, type WrittenHop, writtenHop } from './written-hop.ts';

/** The paths that end in SSH: one to the bastion, and one to each of its fallbacks. */
export async function sshPaths(
  { settings, source }: Bastion,
  machine: Machine,
  { signal, ran }: Pick<HostLookup, 'signal' | 'ran'>,
): Promise<Path[]> {
  const carrier = carrierOfSsh(settings);
  if (carrier) refuseRivalsOf(carrier, settings);
  const block = (carrier && blockIn(settings, carrier.block)) ?? {};
  const keylessLogin = carrier?.block.keylessLogin?.(block);
  if (keylessLogin) refuseUsername(keylessLogin, settings);
  // Until a dial has asked the cloud for the user, the switch's name stands for it.
  const named = (hop: HopSettings, isFirst: boolean): HopSettings =>
    isFirst
      ? {
          ...hop,
          hostname: hop.hostname || carrier?.block.sshHostname?.(block),
          username: keylessLogin ?? hop.username,
        }
      : hop;

  const via = (settings.via ?? []).map((hop, index) =>
    writtenHop(named(hop, index === 0), ['via', index], machine),
  );
  const last = named(source === 'provider' ? withEnvironment(settings, machine) : settings, via.length === 0);
  if (!last.hostname) throw noBastion(source);
  const fallbacks = given(settings.fallback_hostnames, ['fallback_hostnames'], checkFallbacks) ?? [];
  const bastions = [last, ...fallbacks.map((text) => ({ ...last, ...splitHostAndPort(text) }))];

  const keepaliveMs = durationOf(settings, 'keepalive_interval', checkDuration);
  const hasOwnProxy = Boolean(carrier ?? settings.proxy_url) || Boolean(settings.proxy_command?.length);
  const lookup = {
    files: new ConfigFiles(sshConfigFileOf(settings, machine), machine),
    machine,
    execTimeoutMs: connectTimeoutOf(settings) ?? DEFAULT_CONNECT_TIMEOUT_MS,
    signal,
    ran,
  };
  const pathTo = async (bastion: WrittenHop): Promise<Path> => {
    const chain = await followJumps([...via, bastion], hasOwnProxy ? 'given' : 'own', lookup);
    const hops = chain.map(({ written, config }) => resolveHop(written, config, keepaliveMs, machine));
    const first = hops[0] as SshSpec;
    const { port, username } = first;
    const beneath = carrier
      ? await carrier.block.resolve(block, {
          machine,
          settings,
          signal,
          sshHop: { port, username },
        })
      : proxyOf(settings, chain[0].config, machine);
    return beneath ? [beneath, ...(carrier ? hops.with(0, pickedByCloud(first)) : hops)] : hops;
  };

  // A list that is shared by a team may well name the first bastion again.
  const paths = new Map<string, Path>();
  for (const bastion of bastions) {
    const path = await pathTo(writtenHop(bastion, [], machine));
    paths.set(JSON.stringify(path), path);
  }
  return [...paths.values()];
}

/** The cloud's own login vouches for the machine, which may be another one at each run. */
function pickedByCloud(hop: SshSpec): SshSpec {
  return hop.trust.policy === 'remember' ? { ...hop, trust: { ...hop.trust, policy: 'accept-new' } } : hop;
}

function refuseRivalsOf({ block }: BlockKind, settings: BastionSettings): void {
  const rivals = ['proxy_url', 'proxy_command', ...(settings.via?.length ? [] : ['fallback_hostnames'])];
  const rival = rivals.find((name) => settings[name as 'proxy_url' | 'proxy_command']?.length);
  if (rival === undefined) return;
  throw invalidSetting(
    [rival],
    `${block.name} already leads to the first hop, and ${rival} is set too.`,
    'Remove one of them.',
  );
}

function refuseUsername(keylessLogin: string, settings: BastionSettings): void {
  const [firstVia] = settings.via ?? [];
  if (!(firstVia ?? settings).username) return;
  const cause = `With ${keylessLogin}, the cloud picks the user, and one is named here too.`;
  throw invalidSetting(firstVia ? ['via', 0, 'username'] : ['username'], cause, 'Remove one of them.');
}

function proxyOf(settings: BastionSettings, first: HostConfig, machine: Machine): LegSpec | undefined {
  const url = given(settings.proxy_url, ['proxy_url'], checkProxyUrl);
  const command = commandOf(settings, 'proxy_command', machine, (word) => expandArgument(word, first.tokens));
  if (url && command) {
    throw invalidSetting(['proxy_url'], 'Both proxy_url and proxy_command are set.', 'Remove one of them.');
  }
  if (url) return proxyAt(url, machine);
  if (command) return commandSpec(command, 'proxy_command');
  if (first.proxyCommand === undefined) return undefined;
  return commandSpec(proxyCommandOfSshConfig(first.proxyCommand, machine, extraEnvOf(settings)), 'hostname');
}

function sshConfigFileOf({ ssh_config_file: file }: BastionSettings, machine: Machine): string | undefined {
  return file === 'none' || file === '/dev/null' ? 'none' : givenPath(file, ['ssh_config_file'], machine);
}

function noBastion(source: SettingsSource): JumphostError {
  return new JumphostError({
    code: 'no-bastion',
    bastionSetting: ['hostname'],
    ...(source === 'provider'
      ? {
          cause: 'The hostname of the provider block is missing or empty, and so is JUMPHOST_HOSTNAME.',
          remedy: 'Set one of them, or give the tunnel a bastion of its own.',
        }
      : {
          cause: "The hostname in the tunnel's bastion is missing or empty.",
          remedy: 'Set it. A tunnel with bastion takes nothing from the provider block or JUMPHOST_HOSTNAME.',
        }),
  });
}
