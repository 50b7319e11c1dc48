// The secrets of a tunnel's own settings: every attribute there that the schema marks as sensitive.
import type { Problem } from '../model/problem.ts';
import { type Attribute, type Attributes, UNKNOWN, type Value } from '../model/schema.ts';
import { mapValues } from '../plugin/values.ts';
import { BASTION_ATTRIBUTES } from '../settings/bastion-attributes.ts';
import { attributesOf, LEG_BLOCKS } from '../settings/leg-blocks.ts';
import type { TunnelDraft } from './tunnel-values.ts';

/** What `resume` says of them, each by a path such as `bastion.via.0.password`. */
export interface SecretNotes {
  /** A write-only attribute is null in the state, so this has those that may be stored. */
  readonly stored?: Readonly<Record<string, Value>>;
  /** Those that are set and not stored. */
  readonly withheld?: readonly string[];
}

/** The attributes with which a tunnel describes its own route. */
export const OWN_SETTINGS: Attributes = {
  bastion: {
    type: { nesting: 'single', attributes: BASTION_ATTRIBUTES },
    presence: 'optional',
    description: '',
  },
  ...attributesOf(LEG_BLOCKS),
};

type Replace = (value: Value, path: string) => Value;

function replacedIn(value: Value, { type, sensitive }: Attribute, path: string, replace: Replace): Value {
  if (typeof type === 'string') return sensitive ? replace(value, path) : value;
  if (value === null || value === UNKNOWN) return value;
  const inObject = (members: Value, prefix: string): Value =>
    members === null || members === UNKNOWN
      ? members
      : replacedAmong(members as object, type.attributes, `${prefix}.`, replace);
  return Array.isArray(value)
    ? value.map((item: Value, index) => inObject(item, `${path}.${index}`))
    : inObject(value, path);
}

function replacedAmong(
  values: object,
  attributes: Attributes,
  prefix: string,
  replace: Replace,
): Record<string, Value> {
  return mapValues(values as Record<string, Value>, (value, name) => {
    const attribute = attributes[name];
    return attribute ? replacedIn(value, attribute, prefix + name, replace) : value;
  });
}

function withSecrets<Values extends object>(values: Values, replace: Replace): Values {
  return replacedAmong(values, OWN_SETTINGS, '', replace) as Values;
}

/** Those that are set, or may turn out to be. */
export function secretsIn(values: object): Record<string, Value> {
  const found: Record<string, Value> = {};
  withSecrets(values, (value, path) => (value === null ? null : (found[path] = value)));
  return found;
}

function isHarmless(value: Value, path: string): boolean {
  if (path.endsWith('.proxy_url') && typeof value === 'string') return !value.includes('@');
  return value === '' || (typeof value === 'object' && Object.keys(value ?? {}).length === 0);
}

export function secretNotesOf(config: TunnelDraft): SecretNotes {
  const secrets = Object.entries(secretsIn(config));
  const stored = secrets.filter(([path, value]) => config.store_secrets === true || isHarmless(value, path));
  const withheld = secrets.filter((one) => !stored.includes(one)).map(([path]) => path);
  return {
    stored: stored.length > 0 ? Object.fromEntries(stored) : undefined,
    withheld: withheld.length > 0 ? withheld : undefined,
  };
}

/** Default: without any. */
export function withoutSecrets<Values extends object>(values: Values, paths?: readonly string[]): Values {
  return withSecrets(values, (value, path) => (!paths || paths.includes(path) ? null : value));
}

/** A state's values with their secrets. One that is withheld becomes unknown, so that no route is made without it. */
export function withStoredSecrets<Values extends object>(
  state: Values,
  { stored, withheld }: SecretNotes,
): Values {
  return withSecrets(
    state,
    (value, path) => value ?? stored?.[path] ?? (withheld?.includes(path) ? UNKNOWN : null),
  );
}

/** Of values from `withStoredSecrets`. */
export function missingSecretsOf(state: object): string[] {
  return Object.entries(secretsIn(state)).flatMap(([path, value]) => (value === UNKNOWN ? path : []));
}

/** These never leave this machine, so it does no harm if they were meant for another host. */
const NEVER_SENT = /\.(private_key|passphrase|client_key)$/;

/** Gives the state's tunnel the secrets that it lacks from its configuration. */
export function withLentSecrets<Values extends object>(
  state: Values,
  config: TunnelDraft,
  isSameRoute: boolean,
): Values {
  const offered = secretsIn(config);
  return withSecrets(state, (value, path) =>
    value === UNKNOWN && (isSameRoute || NEVER_SENT.test(path)) ? (offered[path] ?? value) : value,
  );
}

/** The tunnels share their attributes, and the plugin encodes each only once. */
const writeOnlyTwins = new WeakMap<Attribute, Attribute>();

function writeOnlyTwinOf(attribute: Attribute): Attribute {
  const { type, sensitive } = attribute;
  if (typeof type === 'string' && !sensitive) return attribute;
  const twin =
    writeOnlyTwins.get(attribute) ??
    (typeof type === 'string'
      ? { ...attribute, writeOnly: true }
      : { ...attribute, type: { ...type, attributes: mapValues(type.attributes, writeOnlyTwinOf) } });
  writeOnlyTwins.set(attribute, twin);
  return twin;
}

export function withWriteOnlySecrets<A extends Attributes>(attributes: A): A {
  return mapValues(attributes, (attribute, name) =>
    name in OWN_SETTINGS ? writeOnlyTwinOf(attribute) : attribute,
  ) as A;
}

const WAYS_OUT =
  'Move it to the provider block, or take it from a file (such as `private_key_file`), the agent or an environment ' +
  'variable (such as JUMPHOST_PRIVATE_KEY).';
const OLD_WAY = 'Or let the state hold it in clear, with this line in the tunnel:\n\n  store_secrets = true';

export function secretWouldBeStored(paths: readonly string[], core: string): Problem {
  return {
    code: 'secret-would-be-stored',
    cause: `The tunnel sets ${paths.join(', ')}, and ${core} writes all of a resource's arguments into the state.`,
    remedy: `${WAYS_OUT} Or use the data source, or release 1.11 or later of Terraform or OpenTofu. ${OLD_WAY}`,
  };
}

/** `need` is a sentence that says what cannot do without them. */
export function secretNotStored(paths: readonly string[], need: string): Problem {
  return {
    code: 'secret-not-stored',
    cause: `The tunnel sets ${paths.join(', ')}, which the state does not hold. ${need}`,
    remedy: `${WAYS_OUT} Or use the ephemeral form. ${OLD_WAY}`,
  };
}

export const SAVED_PLAN_NEEDS_SECRET =
  'The apply of a saved plan does not read the configuration of a tunnel that stays as it is, and so could not reopen it.';
