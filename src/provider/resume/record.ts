import { createHash } from 'node:crypto';
import { isDeepStrictEqual } from 'node:util';
import type { BastionSettings } from '../../model/bastion-settings.ts';
import { attributesOf, LEG_BLOCKS } from '../../settings/leg-blocks.ts';
import { type Attributes, hasUnknown } from '../../model/schema.ts';
import type { Bastion } from '../../settings/bastion.ts';
import { looksSecret, redact } from '../../system/redact.ts';

/**
 * What a saved plan needs of the provider block. It is stored in users' states, so later versions must
 * go on reading it.
 */
export interface ResumeRecord {
  readonly version: 1;
  readonly settings: BastionSettings;
  /** The settings that were set and are not recorded, such as `private_key` or `via.0.password`. */
  readonly omitted: readonly string[];
  /** Tells apart aliases whose omitted settings lead different ways. From `wayMarkOf`. */
  readonly way?: string;
}

// A provider cannot see which values are sensitive, so this lists what may be stored, not what may not.
const RECORDED = new Set<string>([
  ...([
    'agent_socket',
    'certificate_file',
    'connect_timeout',
    'fallback_hostnames',
    'host_key',
    'host_key_policy',
    'hostname',
    'keepalive_interval',
    'known_hosts_file',
    'linger',
    'port',
    'private_key_file',
    'retry_login',
    'ssh_config_file',
    'use_agent',
    'username',
  ] satisfies (keyof BastionSettings)[]),
  ...LEG_BLOCKS.flatMap(({ name, recorded }) => recorded.map((setting) => `${name}.${setting}`)),
]);

/** A dial may go without one of these. Without any other setting, it might take another way than the user wrote. */
const CREDENTIALS = new Set<string>([
  ...(['certificate', 'passphrase', 'password', 'private_key'] satisfies (keyof BastionSettings)[]),
  ...LEG_BLOCKS.flatMap(({ name, credentials }) => credentials.map((setting) => `${name}.${setting}`)),
]);

const BLOCK_ATTRIBUTES = attributesOf(LEG_BLOCKS);

/** A hop of `via` has the same settings as the bastion, and each of repeated blocks the same as the others. */
function withoutNumber(name: string): string {
  return name.replace(/^via\.\d+\.|(?<=\.)\d+\./, '');
}

function isSet(value: unknown): boolean {
  return typeof value === 'object'
    ? value !== null && Object.keys(value).length > 0
    : value !== undefined && value !== '';
}

function recordPart(part: object, prefix: string, blocks: Attributes, omitted: string[]): object {
  const entries = Object.entries(part as Record<string, unknown>)
    .filter(([name, value]) => prefix + name !== 'via' && isSet(value))
    .sort(([one], [other]) => (one < other ? -1 : 1));
  const kept: Record<string, unknown> = {};
  for (const [name, value] of entries) {
    const type = blocks[name]?.type;
    if (typeof type === 'object') {
      const recordBlock = (block: unknown, index?: number): object =>
        recordPart(
          block as object,
          `${prefix}${name}.${index === undefined ? '' : `${index}.`}`,
          type.attributes,
          omitted,
        );
      kept[name] = Array.isArray(value) ? value.map(recordBlock) : recordBlock(value);
    } else if (RECORDED.has(withoutNumber(prefix + name))) kept[name] = value;
    else omitted.push(prefix + name);
  }
  return kept;
}

/** Enough to tell a few aliases apart, and too little to stand for a value. */
const MARK_DIGITS = 4;

/** Of the omitted settings that can pick the machine reached, less what in them is plainly a secret. */
function routeDigest(written: BastionSettings, omitted: readonly string[]): string | undefined {
  const ofTheWay = omitted.filter((name) => !CREDENTIALS.has(withoutNumber(name)));
  if (ofTheWay.length === 0) return undefined;
  const values = ofTheWay.map((name) => valueAt(written, name.split('.')));
  const text = JSON.stringify(values, (name, value: unknown) => (looksSecret(name) ? undefined : value));
  return createHash('sha256').update(redact(text, [])).digest('hex').slice(0, MARK_DIGITS);
}

export function recordOf(written: BastionSettings): ResumeRecord {
  const omitted: string[] = [];
  const settings = recordPart(written, '', BLOCK_ATTRIBUTES, omitted);
  const via = written.via?.map((hop, index) => recordPart(hop, `via.${index}.`, {}, omitted)) ?? [];
  const way = routeDigest(written, omitted);
  return {
    version: 1,
    settings: via.length > 0 ? { ...settings, via } : settings,
    omitted,
    ...(way && { way }),
  };
}

/**
 * Says which of a plan's records are from the same provider block as `own`. The mark of the way only breaks ties,
 * since a command may rightly differ between the machines that plan and apply.
 */
export function matcherOf(
  own: ResumeRecord | undefined,
  inPlan: readonly (ResumeRecord | undefined)[],
): (record: ResumeRecord | undefined) => boolean {
  const isEqual = (record: ResumeRecord | undefined): boolean => isDeepStrictEqual(record, own);
  const isAlike = (record: ResumeRecord | undefined): boolean =>
    isDeepStrictEqual([record?.settings, record?.omitted], [own?.settings, own?.omitted]);
  return inPlan.some(isEqual) ? isEqual : isAlike;
}

function valueAt(root: unknown, path: readonly string[]): unknown {
  return path.reduce((parent, step) => (parent as Record<string, unknown> | null | undefined)?.[step], root);
}

/**
 * The recorded bastion, for use while the provider block has unknown values. The block lends what it
 * does know, but no password or bearer token: that would be sent to a host it may not be meant for.
 */
export function settingsFromRecord(
  record: ResumeRecord,
  providerBlock: unknown,
): BastionSettings | undefined {
  const settings = structuredClone(record.settings);
  for (const name of record.omitted) {
    const path = name.split('.');
    const leaf = path.at(-1) ?? name;
    const value =
      leaf === 'password' || name === 'kubernetes.token' ? undefined : valueAt(providerBlock, path);
    if (isSet(value) && !hasUnknown(value))
      Object.assign(valueAt(settings, path.slice(0, -1)) ?? {}, { [leaf]: value });
    else if (!CREDENTIALS.has(withoutNumber(name))) return undefined;
  }
  return settings;
}

/** Version 0.2.0 allowed one `assume_role`, and stored it as an object. */
function withRolesInLists(
  stored: BastionSettings,
  omitted: readonly string[],
): Pick<ResumeRecord, 'settings' | 'omitted'> {
  const inList = (name: string, value: unknown): unknown =>
    name === 'assume_role' && typeof value === 'object' ? [value].flat() : value;
  return {
    settings: JSON.parse(JSON.stringify(stored), inList) as BastionSettings,
    omitted: omitted.map((name) => name.replace(/\.assume_role\.(?=\D)/, '$&0.')),
  };
}

/** Undefined for anything that is not a record of a version we know. */
export function asRecord(value: unknown): ResumeRecord | undefined {
  const { version, settings, omitted, way } = (value ?? {}) as Partial<ResumeRecord>;
  return version === 1 && settings && Array.isArray(omitted)
    ? { version, ...withRolesInLists(settings, omitted), ...(way && { way }) }
    : undefined;
}

/** A tunnel's own `bastion` needs no record: Terraform stores all of it. */
export function recordFor({ settings, source }: Bastion): ResumeRecord | undefined {
  return source === 'provider' ? recordOf(settings) : undefined;
}
