import { JumphostError } from '../../model/problem.ts';
import type { DataSource } from '../../plugin/provider.ts';
import type { ProviderContext } from '../context.ts';
import type { TunnelKind } from '../kinds/kind.ts';
import { dataSourceId } from '../keys.ts';
import { openConfigured } from '../open.ts';
import { notesOn } from '../resume/notes.ts';
import { encodePrivateData, RESUME } from '../resume/private-data.ts';
import { warnIfUnresumable } from '../saved-plan/warnings.ts';
import { SAVED_PLAN_NEEDS_SECRET, secretNotesOf, secretNotStored, withoutSecrets } from '../secrets.ts';
import { type TunnelAttributes, tunnelBlock, withOutputs } from '../tunnel-values.ts';

export function tunnelDataSource(
  kind: TunnelKind,
  context: ProviderContext,
): DataSource<TunnelAttributes & typeof RESUME> {
  const block = tunnelBlock(kind);
  return {
    ...block,
    attributes: { ...block.attributes, ...RESUME },

    conceal: (values) => withoutSecrets(values, secretNotesOf(values).withheld ?? []),

    async read(config, call) {
      if (config.enabled === false) return withOutputs(kind, config, null, 'data-disabled');
      const { withheld } = secretNotesOf(config);
      if (withheld && (await context.owner()).command?.savesPlan)
        throw new JumphostError(secretNotStored(withheld, SAVED_PLAN_NEEDS_SECRET));
      const bastion = context.bastionOf(kind, config);
      if (!bastion) {
        throw new JumphostError({
          code: 'unknown-settings',
          cause:
            'The provider block has values that are known only after apply. Terraform does not postpone a ' +
            'data source for those, and the tunnel cannot open without them.',
          remedy:
            "Move the settings into this block's `bastion`, add `depends_on` for what they come from, or " +
            'use the resource form.',
        });
      }
      const tunnel = { request: kind.request(config), bastion, name: config.name };
      const blockId = await dataSourceId(context, tunnel, call.signal);
      const { port, seenKeys } = await openConfigured(
        context,
        { ...tunnel, blockId, form: 'data', until: 'usable' },
        call,
      );
      const notes = await notesOn(context, bastion, seenKeys, call.signal);
      await warnIfUnresumable(context, notes.record, call);
      return {
        ...withOutputs(kind, config, port, blockId),
        resume: encodePrivateData({ ...notes, withheld }),
      };
    },
  };
}
