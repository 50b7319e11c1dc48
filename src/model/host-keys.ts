// The host keys that states and saved plans remember. They travel with each lease and not in the route, so that a
// route is the same, and has one sidecar, before and after its keys are known.
import type { Problem } from './problem.ts';

/** Public keys as `type base64`, by the name that known_hosts has for each hop. */
export type HostKeys = Readonly<Record<string, string>>;

/** The keys that a cloud publishes for a machine. */
export interface PublishedHostKeys {
  readonly source: string;
  readonly lines: readonly string[];
  /** Set if the machine is known to publish keys, and they could not be read. */
  readonly unreadable?: Problem;
}

/** What one block remembers of its hops. */
export interface KeyMemory {
  readonly keys: HostKeys;
  /** The keys are those of the saved plan that is being applied, and not only the state's. */
  readonly isFromPlan?: boolean;
  /** The block is a resource, so the state will have the key of a host that is new now. */
  readonly keepsNewKeys?: boolean;
  /** Hops whose address is known only after apply. Their keys hold until a block has them as `renewed`. */
  readonly outdated?: readonly string[];
  /** Hops that were `outdated` in the plan, now that the apply knows their address. Each may be a new machine. */
  readonly renewed?: readonly string[];
}

/** What several blocks remember of one hop. */
export interface Recollection {
  readonly keys: readonly { readonly key: string; readonly isFromPlan: boolean }[];
  readonly keepsNewKeys: boolean;
  readonly isRenewed: boolean;
}

export function recall(name: string, memories: readonly KeyMemory[]): Recollection {
  const isRenewed = memories.some(({ renewed }) => renewed?.includes(name));
  const current = memories.filter(({ outdated }) => !(isRenewed && outdated?.includes(name)));
  return {
    keys: current.flatMap(({ keys, isFromPlan = false }) =>
      Object.hasOwn(keys, name) ? [{ key: keys[name] ?? '', isFromPlan }] : [],
    ),
    keepsNewKeys: memories.some(({ keepsNewKeys }) => keepsNewKeys),
    isRenewed,
  };
}

/** The key of a hop that is connected. */
export interface ShownKey {
  readonly name: string;
  readonly key: string;
  /** False for a new host until the login has passed. A fallback that loses the race never gets so far. */
  isKept(): boolean;
  /** Why blocks with these memories may not use the hop. Absent if `host_key` or the user's known_hosts has the key. */
  readonly refusal?: (memories: readonly KeyMemory[]) => Problem | undefined;
}

/** What a sidecar lends to the hops of its route. */
export interface KeyWitness {
  /** Those of all the blocks that the sidecar serves. */
  memories(): readonly KeyMemory[];
  /** Returns what to call when the hop's connection has ended. */
  show(key: ShownKey): () => void;
}

export function keysWhere(keys: HostKeys, isWanted: (name: string) => boolean): HostKeys {
  return Object.fromEntries(Object.entries(keys).filter(([name]) => isWanted(name)));
}
