// Reads a state in format version 4, as internal/states/statefile/version4.go of either product writes it.
import { parseJson } from '../../system/json.ts';
import { blockAddressOf, isOurs } from './addresses.ts';
import { decodeStored, type PrivateData } from '../resume/private-data.ts';

/** A tunnel in the state that the plan was made from. */
export interface SavedTunnel {
  /** Of the instance, as a plan writes it. */
  readonly address: string;
  readonly type: string;
  readonly isDataSource: boolean;
  /** The provider configuration, with its alias, and with its key under OpenTofu's `for_each`. */
  readonly provider: string;
  readonly attributes: Readonly<Record<string, unknown>>;
  readonly privateData: PrivateData;
}

export interface SavedState {
  readonly tunnels: readonly SavedTunnel[];
  /** For each block, the blocks that it depends on, directly or through others or its provider. */
  readonly dependencies: ReadonlyMap<string, ReadonlySet<string>>;
  /** The addresses of this provider's entries that made no sense. */
  readonly unreadable: readonly string[];
}

type StateFields = Readonly<Record<string, unknown>>;

const isFields = (value: unknown): value is StateFields =>
  typeof value === 'object' && value !== null && !Array.isArray(value);
const fieldsOf = (value: unknown): StateFields => (isFields(value) ? value : {});
const listOf = (value: unknown): readonly unknown[] => (Array.isArray(value) ? value : []);
const stringOf = (value: unknown): string => (typeof value === 'string' ? value : '');

function addressOf({ module, mode, type, name }: StateFields, { index_key: key }: StateFields): string {
  const block = [module, mode === 'managed' ? '' : mode, type, name].map(stringOf).filter(Boolean).join('.');
  return key === undefined ? block : `${block}[${JSON.stringify(key).replace(/([$%])\{/g, '$1$1{')}]`;
}

export function readState(json: Uint8Array): SavedState {
  const { version, resources } = fieldsOf(parseJson(json));
  if (version !== 4) throw new Error(`its state has the unknown format version ${Number(version)}`);
  const tunnels: SavedTunnel[] = [];
  const dependencies = new Map<string, Set<string>>();
  const unreadable: string[] = [];

  for (const resource of listOf(resources).map(fieldsOf)) {
    const block = blockAddressOf(addressOf(resource, {}));
    const needed = dependencies.get(block) ?? new Set();
    dependencies.set(block, needed);
    const type = stringOf(resource.type);
    const isDataSource = resource.mode === 'data';

    for (const instance of listOf(resource.instances).map(fieldsOf)) {
      for (const other of listOf(instance.dependencies)) needed.add(stringOf(other));
      // With `for_each` on the provider block, OpenTofu names the provider on each instance instead.
      const provider = stringOf(instance.provider) || stringOf(resource.provider);
      const mayBeOurs = provider === '' ? type.startsWith('jumphost_') : isOurs(provider);
      // Terraform itself reopens an ephemeral tunnel, and only deletes a deposed one.
      if (!mayBeOurs || resource.mode === 'ephemeral' || instance.deposed) continue;

      const address = addressOf(resource, instance);
      const { attributes } = instance;
      if (provider === '' || !isFields(attributes) || !(isDataSource || resource.mode === 'managed')) {
        unreadable.push(address);
        continue;
      }
      const privateData = decodeStored(attributes.resume, Buffer.from(stringOf(instance.private), 'base64'));
      tunnels.push({ address, type, isDataSource, provider, attributes, privateData });
    }
  }
  return { tunnels, dependencies, unreadable };
}
