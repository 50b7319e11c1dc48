// A kubeconfig or a variable can lead equal settings to another cluster or instance, so a saved plan notes where they led.
import type { Written } from '../../legs/kind.ts';
import { LEG_KINDS, legKind } from '../../legs/kinds.ts';
import { JumphostError } from '../../model/problem.ts';
import type { Attributes } from '../../model/schema.ts';
import type { Bastion } from '../../settings/bastion.ts';
import { blockIn } from '../../settings/leg-blocks.ts';
import type { Machine } from '../../system/machine.ts';
import { recordOf } from './record.ts';

/** It holds no secret, and needs none to be checked, so the check comes before the apply changes anything. */
export interface PlannedIdentity {
  /** The kind of leg. */
  readonly kind: string;
  /** What a resume record may store of the leg's block. */
  readonly written: Written<Attributes>;
  readonly identity: string;
}

/** Undefined unless files or variables can pick the far end of that kind of leg. */
export async function identifyLeg(
  bastion: Bastion,
  machine: Machine,
  kind = bastion.lastLeg,
): Promise<PlannedIdentity | undefined> {
  const { block } = legKind(kind);
  if (!block?.identify) return undefined;
  const written = blockIn(recordOf(bastion.settings).settings, block) ?? {};
  const identity = await block.identify(written, machine).catch(() => undefined);
  return identity === undefined ? undefined : { kind, written, identity };
}

/** Throws if settings lead elsewhere now. Those that lead nowhere are reported when their tunnel opens. */
export async function checkLegIdentities(
  planned: readonly PlannedIdentity[],
  machine: Machine,
): Promise<void> {
  for (const { kind, written, identity } of new Map(
    planned.map((one) => [JSON.stringify(one), one]),
  ).values()) {
    const { block } = LEG_KINDS.find(({ name }) => name === kind) ?? {};
    const now = await block?.identify?.(written, machine).catch(() => undefined);
    if (now === undefined || now === identity) continue;
    if (block?.sshHostname) {
      throw new JumphostError({
        code: 'bastion-changed',
        cause: `The plan was made through ${identity}. With this environment, ${block.name} leads to ${now}. Nothing was changed.`,
        remedy: 'Set the variables as they were and apply the same plan, or plan again.',
      });
    }
    throw new JumphostError({
      code: 'cluster-changed',
      cause: `The plan was made for ${identity}. The kubeconfig and the KUBE_ variables now lead to ${now}.`,
      remedy: 'Switch back to that cluster and apply the same plan, or plan again.',
    });
  }
}
