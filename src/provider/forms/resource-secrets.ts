// What the resource form does about the secrets of a tunnel's own settings.
import { JumphostError } from '../../model/problem.ts';
import type { Call } from '../../plugin/provider.ts';
import type { ProviderContext } from '../context.ts';
import { diagnosticOf } from '../diagnostics.ts';
import { coreOf, hasWriteOnlyAttributes } from '../saved-plan/core.ts';
import {
  SAVED_PLAN_NEEDS_SECRET,
  type SecretNotes,
  secretNotesOf,
  secretNotStored,
  secretWouldBeStored,
} from '../secrets.ts';
import type { TunnelDraft } from '../tunnel-values.ts';

/** Whether Terraform demands null for each secret. Otherwise it demands what is configured. */
export function concealsSecrets({ configured }: ProviderContext): boolean {
  return !configured || hasWriteOnlyAttributes(configured.coreVersion);
}

/** Throws if the plan would store a secret, or could not be applied without one. `inState` is absent for a new tunnel. */
export async function checkSecrets(
  context: ProviderContext,
  config: TunnelDraft,
  inState: SecretNotes | undefined,
  call: Call,
): Promise<void> {
  const { withheld } = secretNotesOf(config);
  if (!withheld) return;
  if (!concealsSecrets(context)) {
    const { name } = coreOf(context.configured?.coreVersion ?? '', await context.isOpenTofu());
    throw new JumphostError(secretWouldBeStored(withheld, name));
  }
  if (config.enabled === false || !(await context.owner()).command?.savesPlan) return;
  if (inState?.withheld) throw new JumphostError(secretNotStored(withheld, SAVED_PLAN_NEEDS_SECRET));
  const later = `This plan applies, but the next \`plan -out\` will be refused. ${SAVED_PLAN_NEEDS_SECRET}`;
  call.report(diagnosticOf('warning', secretNotStored(withheld, later)));
}
