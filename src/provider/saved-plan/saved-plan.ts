import { readFileSync, statSync } from 'node:fs';
import { unzipSync } from 'fflate';
import { type HostKeys, keysWhere } from '../../model/host-keys.ts';
import type { Owner } from '../../model/lease.ts';
import { LIMITS } from '../../model/limits.ts';
import { messageOf, type Problem } from '../../model/problem.ts';
import { readChanges, type SavedChanges } from './plan-changes.ts';
import { readState, type SavedState, type SavedTunnel } from './plan-state.ts';

export interface SavedPlan extends SavedState, SavedChanges {
  /** Those that the plan was made with, less those of `outdatedHops`. */
  readonly hostKeys: HostKeys;
  readonly outdatedHops: readonly string[];
  /** Set if the file could not be read; the lists are then empty. */
  readonly problem?: Problem;
  /** The tunnels as the last apply left them, before this plan's refresh. It reads the file again. */
  previousTunnels(): readonly SavedTunnel[];
}

const EMPTY: SavedPlan = {
  hostKeys: {},
  outdatedHops: [],
  tunnels: [],
  dependencies: new Map(),
  unreadable: [],
  changes: [],
  invokesActions: false,
  isTargeted: false,
  coreVersion: '',
  unreadableChanges: 0,
  previousTunnels: () => [],
};

function unpack<Member extends string>(
  file: string,
  members: readonly Member[],
): Partial<Record<Member, Uint8Array>> {
  const refuseOverLimit = (what: string, size: number): void => {
    if (size > LIMITS.planMemberBytes)
      throw new Error(`${what} is over the limit of ${LIMITS.planMemberBytes} bytes`);
  };
  refuseOverLimit('the file', statSync(file).size);
  const wanted = new Set<string>(members);
  // Each is unpacked once, into a buffer of the size that it declares, however much it really holds.
  return unzipSync(readFileSync(file), {
    filter({ name, originalSize }) {
      if (!wanted.delete(name)) return false;
      refuseOverLimit(`its member ${name}`, originalSize);
      return true;
    },
  }) as Partial<Record<Member, Uint8Array>>;
}

function previousTunnelsIn(file: string): readonly SavedTunnel[] {
  try {
    const state = unpack(file, ['tfstate-prev'])['tfstate-prev'];
    return state ? readState(state).tunnels : [];
  } catch {
    // They only show whether a route has changed. Without them, it counts as unchanged.
    return [];
  }
}

/** A key that the plan has seen comes before one that the state only remembers. */
function hostKeysIn({
  tunnels,
  changes,
}: SavedState & SavedChanges): Pick<SavedPlan, 'hostKeys' | 'outdatedHops'> {
  const outdatedHops = changes.flatMap((change) => change.outdatedHops ?? []);
  const notes = [
    ...tunnels.map(({ privateData }) => privateData),
    ...changes.filter(({ sawKeys }) => sawKeys),
  ];
  const keys = Object.fromEntries(notes.flatMap(({ hostKeys = {} }) => Object.entries(hostKeys)));
  return { hostKeys: keysWhere(keys, (name) => !outdatedHops.includes(name)), outdatedHops };
}

/** OpenTofu wraps an encrypted plan in JSON. */
function isEncrypted(file: string): boolean {
  try {
    if (statSync(file).size > LIMITS.planMemberBytes) return false;
    const bytes = readFileSync(file);
    return bytes.toString('latin1', 0, 1) === '{' && bytes.includes('"encrypted_data"');
  } catch {
    return false;
  }
}

function reasonFor(error: unknown): string {
  // JSON.parse quotes its input, which is the state.
  return error instanceof SyntaxError ? 'its state is not JSON' : messageOf(error);
}

/** The layout of a plan is no promised format, so a file that cannot be read costs only the resume. */
export function readSavedPlan(file: string): SavedPlan {
  try {
    const { tfstate, tfplan } = unpack(file, ['tfstate', 'tfplan']);
    if (!tfstate || !tfplan) throw new Error('it has no state or no plan');
    const parts = { ...readState(tfstate), ...readChanges(tfplan) };
    return { ...parts, ...hostKeysIn(parts), previousTunnels: () => previousTunnelsIn(file) };
  } catch (error) {
    const problem: Problem = {
      code: 'plan-unreadable',
      cause:
        `${file} could not be read: ${reasonFor(error)}. The tunnels of data sources and of unchanged ` +
        'resources are not reopened, so their dependents fail with "connection refused".',
      remedy: 'Apply without a saved plan.',
    };
    return { ...EMPTY, problem };
  }
}

/** Throws if the plan is encrypted and OpenTofu does not show it. */
export async function loadSavedPlan(file: string, owner: Owner): Promise<SavedPlan> {
  const plan = readSavedPlan(file);
  if (!plan.problem || !isEncrypted(file)) return plan;
  const [{ showPlan }, { readShownPlan }] = await Promise.all([
    import('./show-plan.ts'),
    import('./plan-json.ts'),
  ]);
  const { previous, ...parts } = readShownPlan(await showPlan(file, owner));
  return { ...parts, ...hostKeysIn(parts), previousTunnels: () => previous };
}
