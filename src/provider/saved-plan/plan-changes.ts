// Reads the member `tfplan`. The numbers are those of planfile.proto, which Terraform and OpenTofu share.
import protobuf from 'protobufjs/minimal.js';
import { decodeValues, decodeUtf8 } from '../../plugin/values.ts';
import { isOurs, modeOf } from './addresses.ts';
import { decodePrivateData, type PrivateData } from '../resume/private-data.ts';

/** `none` asks nothing of a provider. */
export type Action = 'none' | 'create' | 'read' | 'update' | 'replace' | 'delete';

/** What the plan does with one instance. Only this provider's changes come with their private data. */
export interface SavedChange extends PrivateData {
  readonly address: string;
  readonly action: Action;
  /** The provider configuration, with its alias, but with no key of `for_each`. */
  readonly provider: string;
  /** It leaves a tunnel with `enabled = false`. */
  readonly disables?: boolean;
}

export interface SavedChanges {
  readonly changes: readonly SavedChange[];
  /** Whether it runs any of Terraform's `action` blocks, which may connect anywhere. */
  readonly invokesActions: boolean;
  /** It was made with `-target` or `-exclude`. */
  readonly isTargeted: boolean;
  readonly coreVersion: string;
  readonly unreadableChanges: number;
}

const PLAN = { resourceChanges: 3, targets: 5, exclusions: 6, coreVersion: 14, actionInvocations: 30 };
const RESOURCE_CHANGE = { provider: 8, change: 9, private: 10, address: 13 };
const CHANGE = { action: 1, values: 2 };
const DYNAMIC_VALUE = { msgpack: 1 };
const ENABLED = { enabled: { type: 'bool', presence: 'optional', description: '' } } as const;
const VARINT = 0;
const LENGTH_DELIMITED = 2;

// 8 forgets an object. 9 is Terraform's "create, then forget", and OpenTofu's "open" of an ephemeral resource.
const ACTIONS: Readonly<Record<number, Action>> = {
  0: 'none',
  1: 'create',
  2: 'read',
  3: 'update',
  5: 'delete',
  6: 'replace',
  7: 'replace',
  8: 'none',
  9: 'replace',
};

function fieldsOf<T>(message: Uint8Array, tag: number, read: (reader: protobuf.Reader) => T): T[] {
  const reader = protobuf.Reader.create(message);
  const values: T[] = [];
  while (reader.pos < reader.len) {
    const found = reader.uint32();
    if (found === tag) values.push(read(reader));
    else reader.skipType(found & 7);
  }
  return values;
}

function bytesIn(message: Uint8Array, field: number): Uint8Array[] {
  return fieldsOf(message, (field << 3) | LENGTH_DELIMITED, (reader) => reader.bytes());
}

function textIn(message: Uint8Array, field: number): string {
  return bytesIn(message, field).map(decodeUtf8)[0] ?? '';
}

function actionOf(resourceChange: Uint8Array, address: string): Action {
  const [change = new Uint8Array()] = bytesIn(resourceChange, RESOURCE_CHANGE.change);
  const [number = 0] = fieldsOf(change, (CHANGE.action << 3) | VARINT, (reader) => reader.uint32());
  // An action of a later release does something to an object that exists, for all that is known of it.
  const action = ACTIONS[number] ?? 'update';
  const mode = modeOf(address);
  return mode === 'managed' || (mode === 'data' && action === 'read') ? action : 'none';
}

/** A change's last value is the one that it leads to. */
function endsDisabled(resourceChange: Uint8Array): boolean {
  const after = bytesIn(resourceChange, RESOURCE_CHANGE.change)
    .flatMap((change) => bytesIn(change, CHANGE.values))
    .at(-1);
  const [msgpack] = after ? bytesIn(after, DYNAMIC_VALUE.msgpack) : [];
  return decodeValues({ msgpack }, ENABLED)?.enabled === false;
}

/** By field, and not by searching the bytes, so that no attribute's value can pose as private data. */
function changeOf(message: Uint8Array): SavedChange {
  const provider = textIn(message, RESOURCE_CHANGE.provider);
  const address = textIn(message, RESOURCE_CHANGE.address);
  const change = { address, provider, action: actionOf(message, address) };
  if (!isOurs(provider)) return change;
  const privateData = decodePrivateData(textIn(message, RESOURCE_CHANGE.private));
  return { ...privateData, ...change, disables: endsDisabled(message) };
}

export function readChanges(plan: Uint8Array): SavedChanges {
  const messages = bytesIn(plan, PLAN.resourceChanges);
  const changes = messages.flatMap((message) => {
    try {
      return [changeOf(message)];
    } catch {
      return [];
    }
  });
  return {
    changes,
    invokesActions: bytesIn(plan, PLAN.actionInvocations).length > 0,
    isTargeted: [PLAN.targets, PLAN.exclusions].some((field) => bytesIn(plan, field).length > 0),
    coreVersion: textIn(plan, PLAN.coreVersion),
    unreadableChanges: messages.length - changes.length,
  };
}
