import { directSpec, type DirectSpec } from '../legs/direct/spec.ts';
import { legKind } from '../legs/kinds.ts';
import { isSshSpec, SSH } from '../legs/ssh/spec.ts';
import type { BastionSettings, SettingsSource } from '../model/bastion-settings.ts';
import { checkDuration } from '../model/checks.ts';
import { JumphostError } from '../model/problem.ts';
import { DEFAULT_CONNECT_TIMEOUT_MS, type DigestedCommand, type Path, type Route } from '../model/route.ts';
import { tidied } from '../model/tidy.ts';
import { askpassOf } from '../system/askpass.ts';
import type { Machine } from '../system/machine.ts';
import type { Bastion } from './bastion.ts';
import { BASTION_ATTRIBUTES } from './bastion-attributes.ts';
import { attributesOf, blockIn, kindBeneath, LEG_BLOCKS } from './leg-blocks.ts';
import { commandOf, connectTimeoutOf, durationOf } from './route-settings.ts';
import { sshPaths } from './ssh-path.ts';

export interface RouteOptions {
  /** The kind of leg that reaches the target. Default: SSH. */
  readonly lastLeg?: string;
  readonly direct?: boolean;
  /** Ends ssh_config's `Match exec` commands. */
  readonly signal?: AbortSignal;
}

/**
 * Completes the settings from the environment, ssh_config and the defaults, in that order. It reads no key
 * and connects to nothing, but it runs ssh_config's `Match exec` commands.
 */
export async function resolveRoute(
  written: BastionSettings,
  source: SettingsSource,
  machine: Machine,
  options: RouteOptions = {},
): Promise<Route> {
  // The plugin has tidied its own already, but the command line has not.
  const settings = tidied(written, { ...BASTION_ATTRIBUTES, ...attributesOf(LEG_BLOCKS) });
  const ran = new Map<string, DigestedCommand>();
  const paths = await pathsTo({ settings, source, lastLeg: options.lastLeg ?? SSH }, machine, {
    ...options,
    ran,
  });
  const attemptTimeouts = paths.flat().map((leg) => (isSshSpec(leg) ? (leg.attemptTimeoutMs ?? 0) : 0));
  // The command prepares the login to a bastion, whose own route then has it.
  const skipsBastion = paths[0]?.[0]?.kind === 'direct';
  return {
    paths,
    beforeConnect: skipsBastion ? undefined : commandOf(settings, 'before_connect_command', machine),
    reruns: ran.size > 0 ? [...ran.values()] : undefined,
    askpass: askpassOf(machine),
    // The default must not cut short an attempt that ssh_config gives more time.
    connectTimeoutMs: connectTimeoutOf(settings) ?? Math.max(DEFAULT_CONNECT_TIMEOUT_MS, ...attemptTimeouts),
    retryLogin: settings.retry_login ?? false,
    lingerMs: durationOf(settings, 'linger', checkDuration) ?? 0,
  };
}

async function pathsTo(
  bastion: Bastion,
  machine: Machine,
  options: RouteOptions & { readonly ran: Map<string, DigestedCommand> },
): Promise<Path[]> {
  const { settings, lastLeg } = bastion;
  const { signal } = options;
  const { block, supports } = legKind(lastLeg);
  if (options.direct && supports.anyHost) return [[directSpec(await skipped(bastion, machine, options))]];
  if (!block) return sshPaths(bastion, machine, options);

  const leg = await block.resolve(blockIn(settings, block) ?? {}, { machine, settings, signal });
  const beneath = kindBeneath(block, bastion, machine);
  const ways =
    beneath === undefined ? [[]] : await pathsTo({ ...bastion, lastLeg: beneath }, machine, options);
  const proxies = (way: Path): Path => {
    const isFromHere = way.every(({ kind }) => kind === 'direct');
    const proxy = block.proxy?.(leg, machine, isFromHere);
    return proxy ? [proxy] : [];
  };
  return ways.map((way) => [...way, ...proxies(way), leg]);
}

async function skipped(
  { settings, source, lastLeg }: Bastion,
  machine: Machine,
  { signal }: RouteOptions,
): Promise<DirectSpec['bastion']> {
  try {
    return { route: await resolveRoute(settings, source, machine, { lastLeg, signal }) };
  } catch (error) {
    if (!(error instanceof JumphostError)) throw error;
    return { problem: error.problem };
  }
}
