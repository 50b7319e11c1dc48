// The nested blocks of legs, such as `aws_ssm`, and which legs they put beneath a tunnel.
import type { LegBlock, LegKind, Written } from '../legs/kind.ts';
import { LEG_KINDS, legKind } from '../legs/kinds.ts';
import { SSH } from '../legs/ssh/spec.ts';
import type { BastionSettings } from '../model/bastion-settings.ts';
import type { Attributes } from '../model/schema.ts';
import { invalidSetting } from '../model/setting.ts';
import { type Machine, variable } from '../system/machine.ts';
import { BASTION_ATTRIBUTES } from './bastion-attributes.ts';
import type { Bastion } from './bastion.ts';

export type BlockKind = LegKind & { readonly block: LegBlock };

const BLOCK_KINDS = LEG_KINDS.filter((kind): kind is BlockKind => kind.block !== undefined);
export const LEG_BLOCKS = BLOCK_KINDS.map(({ block }) => block);

/** The flat settings that mean something without SSH. */
const OF_ANY_ROUTE: readonly (keyof BastionSettings)[] = [
  'before_connect_command',
  'command_env',
  'connect_timeout',
  'keepalive_interval',
  'linger',
  'retry_login',
];

export function attributesOf(blocks: readonly LegBlock[]): Attributes {
  return Object.fromEntries(
    blocks.map(({ name, description, attributes }) => [
      name,
      { type: { nesting: 'block', attributes }, presence: 'optional', description },
    ]),
  );
}

/** The blocks that can be part of a route with this last leg. */
export function blocksFor(lastLeg: string): readonly LegBlock[] {
  const { block } = legKind(lastLeg);
  if (!block) return LEG_BLOCKS.filter((other) => 'sshHostname' in other);
  return block.through ? LEG_BLOCKS.filter((other) => other === block || !other.through) : [block];
}

export function flatSettingsFor(lastLeg: string): readonly string[] {
  const { block } = legKind(lastLeg);
  return !block || block.through ? Object.keys(BASTION_ATTRIBUTES) : OF_ANY_ROUTE;
}

/** Leaves out what cannot be part of the route, so that neither its secrets nor its unknown values hold it up. */
export function settingsFor(lastLeg: string, written: object): object {
  const names = new Set([...flatSettingsFor(lastLeg), ...blocksFor(lastLeg).map(({ name }) => name)]);
  return Object.fromEntries(
    Object.entries(written).filter(([name, value]) => names.has(name) && value !== null),
  );
}

/** Undefined if there is no such block. */
export function blockIn(settings: object, { name }: LegBlock): Written<Attributes> | undefined {
  return (settings as Partial<Record<string, Written<Attributes> | null>>)[name] ?? undefined;
}

/** The kind whose block leads to SSH's first hop, if one is set. */
export function carrierOfSsh(settings: BastionSettings): BlockKind | undefined {
  const [carrier, rival] = BLOCK_KINDS.filter(({ block }) => block.sshHostname && blockIn(settings, block));
  if (carrier && rival) {
    const cause = `Both ${carrier.block.name} and ${rival.block.name} lead to the first hop.`;
    throw invalidSetting([rival.block.name], cause, 'Keep one of them.');
  }
  return carrier;
}

/** The kind that a block's leg stands on; undefined for this machine's own network. */
export function kindBeneath(block: LegBlock, bastion: Bastion, machine: Machine): string | undefined {
  const { settings, source } = bastion;
  const isConfigured = (name: string): boolean => {
    if (name !== SSH) return BLOCK_KINDS.some((kind) => kind.name === name && blockIn(settings, kind.block));
    const inEnvironment = source === 'provider' && variable(machine, 'JUMPHOST_HOSTNAME') !== undefined;
    if (settings.hostname || inEnvironment) return true;
    // A carrier that cannot reach servers by itself is there for SSH.
    const carrier = carrierOfSsh(settings);
    if (!carrier) return false;
    return !(
      carrier.block.reachesServers?.(blockIn(settings, carrier.block) ?? {}) ?? carrier.supports.anyHost
    );
  };
  return block.through?.(blockIn(settings, block) ?? {}, isConfigured);
}

/** The kinds with a block on a tunnel's route, from first to last. `asked` is SSH for a kind that carries SSH. */
export function kindsInUse(
  bastion: Bastion,
  machine: Machine,
  asked = bastion.lastLeg,
): (BlockKind & { asked: string })[] {
  const kind =
    asked === SSH ? carrierOfSsh(bastion.settings) : BLOCK_KINDS.find(({ name }) => name === asked);
  if (!kind) return [];
  const beneath = kindBeneath(kind.block, bastion, machine);
  return [...(beneath === undefined ? [] : kindsInUse(bastion, machine, beneath)), { ...kind, asked }];
}

/** What the blocks in use add to `tunnelKey`: nothing for plain SSH, whose ports are already written down. */
export function portKeysOf(bastion: Bastion, machine: Machine): unknown[] {
  return kindsInUse(bastion, machine).map(({ asked, block }) => [
    asked,
    block.name,
    ...block.portKey(blockIn(bastion.settings, block) ?? {}, machine),
  ]);
}
