// The apply plans each resource again, and does not say which one it is. So whichever block asks for a replaced
// block's port is taken for its replacement, which is right only if no other block can ask.
import type { SavedChange } from './plan-changes.ts';
import type { PrivateData } from '../resume/private-data.ts';

function portOf({ planned, unsettledPort }: PrivateData): PrivateData['unsettledPort'] {
  return planned?.request.listenPort ?? unsettledPort;
}

function mayBe(asked: PrivateData['unsettledPort'], port: PrivateData['unsettledPort']): boolean {
  return asked !== undefined && (asked === 'any' || asked === port);
}

/** The change that replaces the resource with one that configures the same port, unless it has a rival. */
export function successorAmong(changes: readonly PrivateData[], id: string): PrivateData | undefined {
  const successor = changes.find(({ succeedsId }) => succeedsId === id);
  if (!successor) return undefined;
  const port = portOf(successor);
  // The plan has compared the blocks that it knew. The others may lead anywhere.
  const isRival = ({ unsettledPort }: PrivateData): boolean => mayBe(unsettledPort, port);
  return changes.some((change) => change !== successor && isRival(change)) ? undefined : successor;
}

/** The ids of the resources that the plan replaces with ones that configure this port. */
export function predecessorsAt(changes: readonly PrivateData[], port: number): string[] {
  return changes.flatMap((change) => (portOf(change) === port ? (change.succeedsId ?? []) : []));
}

/** How many blocks may ask for this port during the apply. Once that many have it, every replacement is among them. */
export function countAskingFor(changes: readonly SavedChange[], port: number): number {
  return changes.filter((change) => change.action !== 'none' && mayBe(portOf(change), port)).length;
}

/** Those whose planned port a block with this key and no port of its own may take. A successor configures its own. */
export function creationsWithKey<Change extends PrivateData>(
  changes: readonly Change[],
  key: string,
): Change[] {
  return changes.filter(
    ({ planned, succeedsId }) => planned?.key === key && planned.isNew && succeedsId === undefined,
  );
}
