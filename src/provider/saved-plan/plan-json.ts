// Reads the output of `tofu show -json`. That has no private data, so what a plan settled is worked out from its values.
import { tunnelKey } from '../../model/port-choice.ts';
import { DEFAULT_CONNECT_TIMEOUT_MS } from '../../model/route.ts';
import type { TunnelRequest } from '../kinds/kind.ts';
import { KINDS } from '../kinds/kinds.ts';
import { OWN_SETTINGS } from '../secrets.ts';
import { decodeTunnelValues } from '../tunnel-values.ts';
import { blockAddressOf, isOurs } from './addresses.ts';
import type { Action, SavedChange, SavedChanges } from './plan-changes.ts';
import type { SavedState, SavedTunnel } from './plan-state.ts';
import { decodePrivateData } from '../resume/private-data.ts';

type JsonValues = Readonly<Record<string, unknown>>;

interface JsonInstance {
  readonly address: string;
  readonly mode: string;
  readonly type: string;
  readonly provider_name: string;
}

interface StateModule {
  readonly resources?: readonly (JsonInstance & {
    values: JsonValues;
    depends_on?: string[];
    deposed_key?: string;
  })[];
  readonly child_modules?: readonly StateModule[];
}

interface JsonChange extends JsonInstance {
  readonly change: {
    actions: string[];
    before: JsonValues | null;
    after: JsonValues | null;
    after_unknown?: JsonValues;
  };
}

interface ConfiguredBlock {
  readonly address: string;
  readonly provider_config_key: string;
  readonly expressions?: JsonValues;
}

interface ConfigModule {
  readonly resources?: readonly ConfiguredBlock[];
  readonly module_calls?: Readonly<Record<string, { module: ConfigModule }>>;
}

interface ShownPlan {
  readonly terraform_version: string;
  readonly prior_state?: { values?: { root_module: StateModule } };
  readonly resource_changes?: readonly JsonChange[];
  readonly resource_drift?: readonly JsonChange[];
  readonly configuration: { root_module: ConfigModule };
}

const ACTIONS: Readonly<Record<string, Action>> = {
  'no-op': 'none',
  forget: 'none',
  create: 'create',
  read: 'read',
  delete: 'delete',
};

function instancesIn({
  resources = [],
  child_modules = [],
}: StateModule): NonNullable<StateModule['resources']> {
  return [...resources, ...child_modules.flatMap(instancesIn)];
}

function blocksIn(
  { resources = [], module_calls = {} }: ConfigModule,
  prefix: string,
): [string, ConfiguredBlock][] {
  return [
    ...resources.map((block): [string, ConfiguredBlock] => [prefix + block.address, block]),
    ...Object.entries(module_calls).flatMap(([name, { module }]) =>
      blocksIn(module, `${prefix}module.${name}.`),
    ),
  ];
}

function actionOf({ mode, change: { actions } }: JsonChange): Action {
  const action = actions.length > 1 ? 'replace' : (ACTIONS[actions[0] ?? ''] ?? 'update');
  return mode === 'managed' || (mode === 'data' && action === 'read') ? action : 'none';
}

/** `after_unknown` has the shape of the values, with `true` for each that is unknown. */
function marksUnknown(marks: unknown): boolean {
  return marks === true || (typeof marks === 'object' && Object.values(marks ?? {}).some(marksUnknown));
}

/** Undefined while the target or the port is unknown. */
function requestAfter({
  type,
  change: { after, after_unknown: unknown = {} },
}: JsonChange): TunnelRequest | undefined {
  const kind = KINDS[type];
  const isKnown = ([name, { presence }]: [string, { presence: string }]): boolean =>
    presence === 'computed' || !marksUnknown(unknown[name]);
  if (!kind || !after || after.enabled === false || unknown.name === true) return undefined;
  return Object.entries(kind.attributes).every(isKnown)
    ? kind.request(decodeTunnelValues(kind, after))
    : undefined;
}

/** A new tunnel's key lacks its route, as that of a port which was promised before the bastion was known. */
function settledBy(shown: JsonChange, block: ConfiguredBlock | undefined): Partial<SavedChange> {
  const { before, after, after_unknown: unknown = {} } = shown.change;
  const action = actionOf(shown);
  const request = requestAfter(shown);
  const id = typeof before?.id === 'string' ? before.id : undefined;
  const oldPort = before?.local_port ?? before?.remote_port ?? null;
  const keepsPort = request?.listenPort === oldPort;
  const keepsId = id !== undefined && action !== 'replace';
  const setsPort = ['local_port', 'remote_port'].some((name) => block?.expressions?.[name] !== undefined);
  const isRouteKnown =
    !(keepsId && unknown.id === true) &&
    !Object.keys(OWN_SETTINGS).some((name) => marksUnknown(unknown[name]));
  const planned = request && {
    blockId: keepsId ? id : `planned-${shown.address}`,
    key: tunnelKey({}, request.spec, typeof after?.name === 'string' ? after.name : null),
    request,
    isNew: !keepsId || !keepsPort,
    portWaitMs: DEFAULT_CONNECT_TIMEOUT_MS,
  };
  const notes = keepsId && isRouteKnown && action !== 'delete' ? decodePrivateData(before?.resume) : {};
  const isMoved = request !== undefined && oldPort !== null && !keepsPort;
  return {
    ...notes,
    planned: keepsId && !isRouteKnown ? undefined : planned,
    disables: after?.enabled === false,
    releasesId: isMoved || (action === 'replace' && before?.name !== after?.name) ? id : undefined,
    succeedsId: action === 'replace' && setsPort && (keepsPort || !request) ? id : undefined,
    unsettledPort: setsPort && !request && action !== 'delete' ? 'any' : undefined,
  };
}

/** The apply could not tell apart new tunnels that have one key and different ports. They choose again, as in the plan. */
function withoutAmbiguousPorts(changes: readonly SavedChange[]): SavedChange[] {
  const created = changes.flatMap(({ planned }) => (planned?.isNew ? planned : []));
  return changes.map((change) => {
    const { key, request, isNew } = change.planned ?? {};
    const hasRival = created.some((one) => one.key === key && one.request.listenPort !== request?.listenPort);
    return isNew && hasRival ? { ...change, planned: undefined } : change;
  });
}

export function readShownPlan(json: unknown): SavedState & SavedChanges & { previous: SavedTunnel[] } {
  const plan = json as ShownPlan;
  const blocks = new Map(blocksIn(plan.configuration.root_module, ''));
  const providerOf = ({ address, provider_name: name }: JsonInstance): string =>
    `provider["${name}"].${blocks.get(blockAddressOf(address))?.provider_config_key ?? 'jumphost'}`;
  const tunnelOf = (instance: JsonInstance, attributes: JsonValues): SavedTunnel[] => {
    const { address, type, mode } = instance;
    const provider = providerOf(instance);
    const privateData = decodePrivateData(attributes.resume);
    const isTunnel = isOurs(provider) && mode !== 'ephemeral';
    return isTunnel
      ? [{ address, type, isDataSource: mode === 'data', provider, attributes, privateData }]
      : [];
  };

  const instances = instancesIn(plan.prior_state?.values?.root_module ?? {});
  const tunnels = instances.flatMap((one) => (one.deposed_key ? [] : tunnelOf(one, one.values)));
  const dependencies = new Map<string, Set<string>>();
  for (const { address, depends_on: needed = [] } of instances) {
    const block = blockAddressOf(address);
    dependencies.set(block, new Set([...(dependencies.get(block) ?? []), ...needed]));
  }
  const changes = (plan.resource_changes ?? []).map((shown): SavedChange => {
    const change = { address: shown.address, action: actionOf(shown), provider: providerOf(shown) };
    const isTunnel = isOurs(change.provider) && shown.mode === 'managed';
    return { ...(isTunnel && settledBy(shown, blocks.get(blockAddressOf(shown.address)))), ...change };
  });
  const listed = new Set(changes.map(({ address }) => address));
  return {
    tunnels,
    dependencies,
    unreadable: [],
    changes: withoutAmbiguousPorts(changes),
    invokesActions: false,
    // A plan lists even the resources that stay as they are.
    isTargeted: instances.some(({ mode, address }) => mode === 'managed' && !listed.has(address)),
    coreVersion: plan.terraform_version,
    unreadableChanges: 0,
    previous: (plan.resource_drift ?? []).flatMap((one) => tunnelOf(one, one.change.before ?? {})),
  };
}
