// The apply plans each resource again, and does not say which one it is. So whichever block asks for a replaced
// block's port is taken for its replacement, which is right only if no other block can ask.
import type { PlannedTunnel, PrivateData } from './private-data.ts';

/** The change that replaces the resource with one that configures the same port, unless it has a rival. */
export function successorAmong(changes: readonly PrivateData[], id: string): PrivateData | undefined {
  const successor = changes.find(({ succeedsId }) => succeedsId === id);
  if (!successor) return undefined;
  const port = successor.planned?.request.listenPort ?? successor.unsettledPort;
  // The plan has compared the blocks that it knew. The others may lead anywhere.
  const isRival = ({ unsettledPort }: PrivateData): boolean =>
    unsettledPort !== undefined && (unsettledPort === 'any' || unsettledPort === port);
  return changes.some((change) => change !== successor && isRival(change)) ? undefined : successor;
}

/**
 * The id of the resource that the plan replaces with this tunnel on the same configured port. Among equal tunnels
 * there is no telling which one this is, and the others' old dependents may still need their old target.
 */
export function predecessorAmong(
  changes: readonly PrivateData[],
  { key, request }: PlannedTunnel,
): string | undefined {
  const [only, another] = changes.filter(
    ({ planned }) => planned?.key === key && planned.request.listenPort === request.listenPort,
  );
  const id = another ? undefined : only?.succeedsId;
  return id !== undefined && successorAmong(changes, id) ? id : undefined;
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
