import type { BastionSettings } from '../model/bastion-settings.ts';
import type { Block } from '../plugin/provider.ts';
import {
  type Attributes,
  type Draft,
  hasUnknown,
  type Known,
  UNKNOWN,
  type Unknown,
} from '../model/schema.ts';
import { tidied } from '../model/tidy.ts';
import { decodeValues } from '../plugin/values.ts';
import { BASTION_ATTRIBUTES } from '../settings/bastion-attributes.ts';
import { attributesOf, blockIn, blocksFor } from '../settings/leg-blocks.ts';
import { STRAYS_IN_BASTION } from '../settings/strays.ts';
import { validateLegBlocks, validateOwnBastion } from './validate-route.ts';
import type { PortOutcome, TunnelKind } from './kinds/kind.ts';

const COMMON_ATTRIBUTES = {
  name: {
    type: 'string',
    presence: 'optional',
    // It goes into the choice of port, which must not move.
    verbatim: true,
    description: 'Tells otherwise equal tunnels apart. A different name gives a different default port.',
  },
  enabled: {
    type: 'bool',
    presence: 'optional',
    description:
      'When `false`, nothing connects, and the outputs lead dependents straight to the target. Default `true`.',
  },
  bastion: {
    type: { nesting: 'single', attributes: BASTION_ATTRIBUTES, strays: STRAYS_IN_BASTION },
    presence: 'optional',
    description:
      'How to reach the bastion, in place of the provider block and the `JUMPHOST_` variables. Its secrets ' +
      'stay out of the state, unless `store_secrets` is set.',
  },
  store_secrets: {
    type: 'bool',
    presence: 'optional',
    description:
      "Keep the secrets of the tunnel's own settings in the state, in clear, for the commands that do not read the " +
      'configuration. Default `false`. An ephemeral tunnel stores nothing.',
  },
  id: { type: 'string', presence: 'computed', description: 'Names the tunnel for `jumphost_close`.' },
} as const satisfies Attributes;

/** The forms see the common attributes, and hand the rest to the kind. */
export type TunnelAttributes = typeof COMMON_ATTRIBUTES;
export type TunnelDraft = Draft<TunnelAttributes>;
export type TunnelValues = Known<TunnelAttributes>;

/** The schema and validation that the three forms of a kind share. */
export function tunnelBlock(kind: TunnelKind): Block<TunnelAttributes> {
  return {
    description: kind.description,
    attributes: {
      ...kind.attributes,
      ...COMMON_ATTRIBUTES,
      ...attributesOf(blocksFor(kind.lastLeg)),
    },
    validate(config, call) {
      kind.validate?.(config, call);
      if (config.bastion && config.bastion !== UNKNOWN)
        validateOwnBastion(config.bastion, kind.lastLeg, call);
      validateLegBlocks(config, call);
    },
  };
}

/** From the JSON of a state or a plan. Throws if that does not fit the schema. */
export function decodeTunnelValues(kind: TunnelKind, json: object): TunnelValues {
  const { attributes } = tunnelBlock(kind);
  const values = decodeValues({ json: Buffer.from(JSON.stringify(json)) }, attributes);
  return tidied(values ?? {}, attributes) as unknown as TunnelValues;
}

/** The block's values once its port is settled. Terraform forbids changing one that is configured. */
export function withOutputs<Values extends TunnelDraft>(
  kind: TunnelKind,
  config: Values,
  port: PortOutcome,
  id: Values['id'],
): Values {
  const configured = Object.entries(config).filter(([, value]) => value !== null);
  return { ...config, ...kind.outputs(config, port), ...Object.fromEntries(configured), id };
}

/** What a tunnel says of its own route. If it says anything, it takes none from the provider block. */
export function ownSettings(kind: TunnelKind, values: TunnelDraft): object | Unknown | undefined {
  const { bastion } = values;
  if (bastion === UNKNOWN) return UNKNOWN;
  const blocks = blocksFor(kind.lastLeg).flatMap((block) => {
    const written = blockIn(values, block);
    return written ? [[block.name, written] as const] : [];
  });
  return bastion || blocks.length > 0 ? { ...bastion, ...Object.fromEntries(blocks) } : undefined;
}

/** The settings that a tunnel goes by; undefined while any is unknown. */
export function knownSettings(settings: unknown): BastionSettings | undefined {
  return settings === undefined || hasUnknown(settings) ? undefined : (settings as BastionSettings);
}
