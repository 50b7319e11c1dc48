// The provider's settings as options. They derive from the attribute tables, so a new setting has one at once.
import { type Attribute, type Attributes, holdsList } from '../model/schema.ts';
import { BASTION_ATTRIBUTES } from '../settings/bastion-attributes.ts';
import { attributesOf, LEG_BLOCKS } from '../settings/leg-blocks.ts';
import { MACHINE_ATTRIBUTES } from '../settings/machine-settings.ts';
import { type Invocation, type Option, UsageError } from './command.ts';
import { parseSetting, placeholderOf } from './setting-values.ts';

/** A value for a setting, whose path is like `['aws_ssm', 'region']`. */
export interface Assignment {
  readonly path: readonly string[];
  readonly value: unknown;
}

interface SettingOption {
  readonly path: readonly string[];
  readonly attribute: Attribute;
}

const ATTRIBUTES: Attributes = { ...BASTION_ATTRIBUTES, ...MACHINE_ATTRIBUTES, ...attributesOf(LEG_BLOCKS) };

/** HOST gives the first three, and no command lingers. */
const WITHOUT_OPTION = ['hostname', 'port', 'username', 'linger'];
/** The one sensitive setting with an option, which scripts rely on. Most proxies need no credentials. */
const PROXY_URL = 'proxy_url';

function settingsIn(attributes: Attributes, parent: readonly string[] = []): SettingOption[] {
  return Object.entries(attributes).flatMap(([name, attribute]) => {
    const { type, sensitive } = attribute;
    const path = [...parent, name];
    // Other users can read a program's arguments.
    if ((sensitive && path.join('.') !== PROXY_URL) || WITHOUT_OPTION.includes(path.join('.'))) return [];
    if (typeof type === 'string' || type.nesting === 'list') return [{ path, attribute }];
    // Of blocks that may be repeated, options set the first.
    return settingsIn(type.attributes, holdsList(type) ? [...path, '0'] : path);
  });
}

function optionName({ path }: SettingOption): string {
  return path
    .filter((step) => step !== '0')
    .join('-')
    .replaceAll('_', '-');
}

const SETTINGS = new Map(settingsIn(ATTRIBUTES).map((setting) => [optionName(setting), setting]));

function optionOf({ path, attribute }: SettingOption): Option {
  return {
    description: attribute.description.replaceAll('`', ''),
    value: attribute.type === 'bool' ? undefined : placeholderOf(path, attribute),
    negatable: attribute.type === 'bool',
    group: path.length > 1 ? `Settings of the ${path[0] ?? ''} block` : 'Settings of the provider block',
  };
}

export const SETTING_OPTIONS: Readonly<Record<string, Option>> = {
  'from-env': {
    value: 'SETTING=VARIABLE',
    description: 'Take a setting, such as a secret, from an environment variable. May be repeated',
  },
  'no-agent': { description: 'Short for --no-use-agent' },
  ...Object.fromEntries([...SETTINGS].map(([name, setting]) => [name, optionOf(setting)])),
};

/** How to give a setting such as `via.0.password`, for messages. */
export function optionFor(setting: string): string {
  const [name] = [...SETTINGS].find(([, { path }]) => path.join('.') === setting) ?? [];
  return name === undefined ? `--from-env ${setting}=VARIABLE` : `--${name}`;
}

function isIndex(step = ''): boolean {
  return /^\d{1,2}$/.test(step);
}

/** The number of the first of repeated blocks may be left out. */
function settingAt(
  steps: readonly string[],
  attributes: Attributes,
  parent: readonly string[] = [],
): SettingOption | undefined {
  const [name = '', ...rest] = steps;
  const attribute = Object.hasOwn(attributes, name) ? attributes[name] : undefined;
  const path = [...parent, name];
  if (typeof attribute?.type !== 'object')
    return rest.length === 0 ? attribute && { path, attribute } : undefined;
  const { type } = attribute;
  if (!holdsList(type)) return settingAt(rest, type.attributes, path);
  if (isIndex(rest[0])) return settingAt(rest.slice(1), type.attributes, [...path, String(Number(rest[0]))]);
  return type.nesting === 'blocks' ? settingAt(rest, type.attributes, [...path, '0']) : undefined;
}

/** Its errors quote neither side, since a secret may stand there by mistake. */
function fromVariable(text: string): Assignment {
  const [, setting = '', variable = ''] = /^([\w.]+)=(\w+)$/.exec(text) ?? [];
  const found = settingAt(setting.split('.'), ATTRIBUTES);
  if (!found) {
    throw new UsageError(
      '--from-env takes the name of a setting and the name of a variable, such as via.0.password=JUMP_PASSWORD.',
    );
  }
  const value = process.env[variable];
  if (!value) throw new UsageError(`The variable that --from-env names for ${setting} is empty or not set.`);
  return {
    path: found.path,
    value: parseSetting([value], { ...found, label: `The variable for ${setting}` }),
  };
}

export function assignmentsOf(invocation: Invocation): Assignment[] {
  const byOption = [...SETTINGS]
    .filter(([name]) => invocation.values(name).length > 0)
    .map(([name, { path, attribute }]) => ({
      path,
      value: parseSetting(invocation.values(name), { path, attribute, label: `--${name}` }),
    }));
  const noAgent = invocation.has('no-agent') ? [{ path: ['use_agent'], value: false }] : [];
  return [...byOption, ...noAgent, ...invocation.values('from-env').map(fromVariable)];
}

/** A copy of the settings with the assignments made. A block that they need is added, and a hop is not. */
export function withAssignments<Settings extends object>(
  settings: Settings,
  assignments: readonly Assignment[],
): Settings {
  const copy = structuredClone(settings);
  for (const { path, value } of assignments) {
    let parent = copy as Record<string, unknown>;
    for (const [at, step] of path.slice(0, -1).entries()) {
      if (isIndex(step) && !parent[step]) {
        if (path[0] === 'via')
          throw new UsageError(`There is no hop for ${path.join('.')}. The hops of via count from 0.`);
        if (Number(step) !== parent.length)
          throw new UsageError(`${path.join('.')} skips a block. Give them in their order, from 0.`);
      }
      parent = (parent[step] ??= isIndex(path[at + 1]) ? [] : {}) as Record<string, unknown>;
    }
    parent[path.at(-1) ?? ''] = structuredClone(value);
  }
  return copy;
}
