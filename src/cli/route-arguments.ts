// HOST, --type and the settings' options, as the route that they describe.
import type { BastionSettings, MachineSettings } from '../model/bastion-settings.ts';
import { JumphostError } from '../model/problem.ts';
import { type Attributes, type Draft, holdsList } from '../model/schema.ts';
import { invalidSetting } from '../model/setting.ts';
import { checkValues } from '../plugin/check-values.ts';
import type { Values } from '../plugin/values.ts';
import type { TunnelKind } from '../provider/kinds/kind.ts';
import { KINDS } from '../provider/kinds/kinds.ts';
import type { Bastion } from '../settings/bastion.ts';
import { blockIn, flatSettingsFor, LEG_BLOCKS, settingsFor } from '../settings/leg-blocks.ts';
import { MACHINE_ATTRIBUTES } from '../settings/machine-settings.ts';
import { type Invocation, type Option, UsageError } from './command.ts';
import {
  type Assignment,
  assignmentsOf,
  optionFor,
  SETTING_OPTIONS,
  withAssignments,
} from './setting-options.ts';
import { parseHost } from './setting-values.ts';

/** The types of tunnel that lead to one target, by their names without `jumphost_`. */
const TYPES = new Map(
  Object.entries(KINDS)
    .filter(([, kind]) => 'local_address' in kind.attributes)
    .map(([name, kind]) => [name.replace(/^jumphost_/, ''), kind]),
);
const TYPE_NAMES = [...TYPES.keys()].join(', ');
const NO_HOST = '-';

export const ROUTE_OPTIONS: Readonly<Record<string, Option>> = {
  type: { value: 'TYPE', description: `The last leg, as in a block's type: ${TYPE_NAMES}. Default ssh` },
  ...SETTING_OPTIONS,
};

export const ROUTE_HELP =
  'HOST is [user@]host[:port] or an ssh_config alias; "-" leaves the name to JUMPHOST_HOSTNAME\n' +
  "or a cloud's block. Leave HOST out where --type needs no SSH. TARGET is host:port, a URL or\n" +
  'the path of a Unix socket, as the bastion sees it. For Kubernetes it is\n' +
  '[NAMESPACE/]service/NAME:PORT, and the same with pod/NAME or selector/KEY=VALUE,...\n\n' +
  'ssh_config and the JUMPHOST_ variables apply as they do to the provider block. Give secrets\n' +
  'in JUMPHOST_PASSWORD, JUMPHOST_PRIVATE_KEY and JUMPHOST_PASSPHRASE, or with --from-env.';

export interface RouteArguments {
  readonly kind: TunnelKind;
  readonly bastion: Bastion;
  /** The operands after HOST. */
  readonly targets: readonly string[];
}

/** `access` and `direct`. */
export function machineSettingsIn(assignments: readonly Assignment[]): MachineSettings {
  const given = assignments.filter(({ path: [name = ''] }) => name in MACHINE_ATTRIBUTES);
  return withAssignments({}, given);
}

/** What Terraform's `validate` does for the blocks. The flat settings are checked as they are resolved. */
export function checkBlocks(settings: BastionSettings): void {
  for (const block of LEG_BLOCKS) {
    const values = blockIn(settings, block) as Values | undefined;
    if (!values) continue;
    const [fault] = checkValues(values, block.attributes, [block.name]);
    if (fault) throw invalidSetting(fault.path, `${fault.path?.join('.') ?? ''} is not valid.`, fault.detail);
    const [problem] = block.validate?.(withNulls(values, block.attributes)) ?? [];
    if (problem) throw new JumphostError(problem);
  }
}

/** As Terraform gives a block's values: null for each that is not set. */
export function withNulls(values: object, attributes: Attributes): Draft<Attributes> {
  const entries = Object.entries(attributes).map(([name, { type }]) => {
    const value = (values as Record<string, unknown>)[name] ?? null;
    const isBlock = value !== null && typeof type === 'object' && !holdsList(type);
    return [name, isBlock ? withNulls(value, type.attributes) : value];
  });
  return { ...values, ...Object.fromEntries(entries) } as Draft<Attributes>;
}

function takeHost(operands: readonly string[], type: string, { lastLeg }: TunnelKind): string | undefined {
  const [first] = operands;
  if (type === 'ssh' && first === undefined) throw new UsageError('HOST is missing.');
  if (type === 'ssh' || first === NO_HOST) return first;
  // Where SSH is only one way to the last leg, a target has a slash, which no host does.
  return flatSettingsFor(lastLeg).includes('hostname') && !first?.includes('/') ? first : undefined;
}

export function routeArgumentsOf(invocation: Invocation): RouteArguments {
  const type = invocation.value('type') ?? 'ssh';
  const kind = TYPES.get(type);
  if (!kind) throw new UsageError(`--type is one of: ${TYPE_NAMES}.`);
  const { lastLeg } = kind;
  const host = takeHost(invocation.operands, type, kind);
  const { hostname, ...login } = parseHost(host ?? NO_HOST);
  const assignments = assignmentsOf(invocation);
  const written = withAssignments(hostname === NO_HOST ? login : { hostname, ...login }, assignments);
  const settings = settingsFor(lastLeg, written);

  const unused = assignments.find(
    ({ path: [name = ''] }) => !(name in settings || name in MACHINE_ATTRIBUTES),
  );
  if (unused) {
    const option = optionFor(unused.path.join('.'));
    throw new UsageError(
      `${option} has no effect with --type ${type}. Leave it out, or choose another type.`,
    );
  }
  return {
    kind,
    bastion: { settings, source: 'provider', lastLeg, machine: machineSettingsIn(assignments) },
    targets: invocation.operands.slice(host === undefined ? 0 : 1),
  };
}
