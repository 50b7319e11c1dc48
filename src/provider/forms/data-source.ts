import { JumphostError } from '../../model/problem.ts';
import type { DataSource } from '../../plugin/provider.ts';
import type { Attributes } from '../../model/schema.ts';
import type { ProviderContext } from '../context.ts';
import type { TunnelKind } from '../kinds/kind.ts';
import { dataSourceId } from '../keys.ts';
import { openConfigured } from '../open.ts';
import { clusterForSavedPlan } from '../resume/cluster.ts';
import { encodePrivateData } from '../resume/private-data.ts';
import { machineForSavedPlan } from '../resume/machine.ts';
import { recordFor } from '../resume/record.ts';
import { warnIfUnresumable } from '../resume/warnings.ts';
import { type TunnelAttributes, tunnelBlock, withOutputs } from '../tunnel-values.ts';

const RESUME = {
  resume: {
    type: 'string',
    presence: 'computed',
    sensitive: true,
    description: 'Opaque. It lets a saved plan reopen the tunnel, and holds no secret.',
  },
} as const satisfies Attributes;

export function tunnelDataSource(kind: TunnelKind, context: ProviderContext): DataSource<TunnelAttributes> {
  return {
    ...tunnelBlock(kind, RESUME),

    async read(config, call) {
      if (config.enabled === false) return withOutputs(kind, config, null, 'data-disabled');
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
      const port = await openConfigured(context, { ...tunnel, blockId, form: 'data', until: 'usable' }, call);
      const record = recordFor(bastion);
      await warnIfUnresumable(context, record, call);
      return {
        ...withOutputs(kind, config, port, blockId),
        resume: encodePrivateData({
          record,
          machine: await machineForSavedPlan(context),
          cluster: await clusterForSavedPlan(context, bastion),
        }),
      };
    },
  };
}
