import { isDeepStrictEqual } from 'node:util';
import type { Resource } from '../../plugin/provider.ts';
import type { ProviderContext } from '../context.ts';
import type { TunnelKind } from '../kinds/kind.ts';
import { newBlockId } from '../keys.ts';
import { tellOfBlock } from '../leases.ts';
import { openConfigured } from '../open.ts';
import { clusterForSavedPlan } from '../resume/cluster.ts';
import { handPortOver, predecessorsOnPort } from '../resume/hand-over.ts';
import { decodePrivateData, encodePrivateData } from '../resume/private-data.ts';
import { machineForSavedPlan } from '../resume/machine.ts';
import { recordFor } from '../resume/record.ts';
import { warnIfUnresumable } from '../resume/warnings.ts';
import { type TunnelAttributes, tunnelBlock, withOutputs } from '../tunnel-values.ts';
import { configuredPortOf, planCreation } from './resource-plan.ts';
import { planUpdate } from './resource-update.ts';
import { keepPortForRemoval, openBeforePlan, successorInSavedPlan, usableBastion } from './resource-state.ts';

export function tunnelResource(kind: TunnelKind, context: ProviderContext): Resource<TunnelAttributes> {
  return {
    ...tunnelBlock(kind),

    // The only call during a dependent's `import`. It brings no private data to fall back on.
    async load(state, call) {
      if (!context.configured || state.enabled === false) return;
      const bastion = await usableBastion(context, kind, state, undefined, call.signal);
      await openBeforePlan(context, kind, state, { bastion, until: 'listening' }, call);
    },

    async read(prior, call) {
      const { values } = prior;
      if (values.enabled === false) return prior;
      const { record: recorded, predecessors } = decodePrivateData(prior.private);
      const bastion = await usableBastion(context, kind, values, recorded, call.signal);
      await openBeforePlan(context, kind, values, { bastion, predecessors, until: 'tried' }, call);
      const isCurrent = bastion !== null && isDeepStrictEqual(bastion, context.bastionOf(kind, values));
      const record = isCurrent ? recordFor(bastion) : recorded;
      const cluster = await clusterForSavedPlan(context, bastion);
      if (!(await context.owner()).command?.skipsConfiguration)
        return { values, private: encodePrivateData({ record, cluster, predecessors }) };
      await warnIfUnresumable(context, record, call);
      return {
        values,
        private: encodePrivateData({
          record,
          cluster,
          predecessors,
          machine: await machineForSavedPlan(context),
        }),
      };
    },

    async plan({ config, prior, replaced }, call) {
      const planning = { context, kind, config, call, machine: await machineForSavedPlan(context) };
      return prior ? planUpdate(planning, prior) : planCreation(planning, replaced);
    },

    planDeletion: (prior, call) =>
      keepPortForRemoval(context, kind, prior.values, decodePrivateData(prior.private), call),

    async apply({ config, planned, prior }, call) {
      const id = prior?.id ?? newBlockId('resource');
      if (config.enabled === false) {
        await tellOfBlock(context, 'mark', { blockId: id, event: 'deleted' }, call);
        return { values: withOutputs(kind, config, null, id), private: encodePrivateData({}) };
      }
      const bastion = context.bastionOf(kind, config);
      // Terraform plans again just before this call, when all is known.
      const tunnel = decodePrivateData(planned.private).planned;
      // The plan lets a kubeconfig be missing that the apply may yet write.
      if (bastion && !tunnel) await context.route(bastion, call.signal);
      if (!bastion || !tunnel)
        throw new Error('Terraform applied a tunnel whose settings were still unknown.');
      const port = await openConfigured(
        context,
        {
          request: tunnel.request,
          bastion,
          name: config.name,
          blockId: id,
          form: 'resource',
          until: 'usable',
          plannedAs: tunnel.blockId === id ? undefined : tunnel.blockId,
          keepsRecordedPort: !tunnel.isNew && configuredPortOf(config) === null,
        },
        call,
      );
      await handPortOver(context, { id, port }, call);
      const predecessors = await predecessorsOnPort(context, { id, port });
      return {
        values: withOutputs(kind, config, port, id),
        private: encodePrivateData({ record: recordFor(bastion), predecessors }),
      };
    },

    // The port stays until the run ends: a dependent that the state does not link to it may still need it.
    async delete({ id }, call) {
      if (id === null) return;
      if (await successorInSavedPlan(context, id))
        await tellOfBlock(context, 'mark', { blockId: id, event: 'successor-ready' }, call);
      await tellOfBlock(context, 'mark', { blockId: id, event: 'deleted' }, call);
    },
  };
}
