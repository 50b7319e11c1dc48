import { isDeepStrictEqual } from 'node:util';
import { type Known, UNKNOWN } from '../../model/schema.ts';
import type { Resource, WithPrivate } from '../../plugin/provider.ts';
import type { ProviderContext } from '../context.ts';
import { keysAfterLogin, refreshKeys, renewedHops } from '../host-keys.ts';
import type { TunnelKind } from '../kinds/kind.ts';
import { newBlockId } from '../keys.ts';
import { tellOfBlock } from '../leases.ts';
import { openConfigured } from '../open.ts';
import { handPortOver, predecessorsOnPort } from '../resume/hand-over.ts';
import { machineNoteOf, notesOn } from '../resume/notes.ts';
import {
  decodePrivateData,
  decodeStored,
  encodePrivateData,
  type PrivateData,
  RESUME,
} from '../resume/private-data.ts';
import { warnIfUnresumable } from '../resume/warnings.ts';
import { type TunnelAttributes, tunnelBlock, withOutputs } from '../tunnel-values.ts';
import { configuredPortOf, planCreation } from './resource-plan.ts';
import { planUpdate } from './resource-update.ts';
import { keepPortForRemoval, openBeforePlan, successorInSavedPlan, usableBastion } from './resource-state.ts';

type ResourceAttributes = TunnelAttributes & typeof RESUME;
type State = WithPrivate<Known<ResourceAttributes>>;

function storedIn(state: State): PrivateData {
  return decodeStored(state.values.resume, state.private);
}

function hasChanges(planned: Readonly<Record<string, unknown>>, { values }: State): boolean {
  return Object.entries(values).some(([name, value]) => name !== 'resume' && !isDeepStrictEqual(planned[name], value));
}

export function tunnelResource(kind: TunnelKind, context: ProviderContext): Resource<ResourceAttributes> {
  const block = tunnelBlock(kind);
  return {
    ...block,
    attributes: { ...block.attributes, ...RESUME },

    // The only call during a dependent's `import`.
    async load(values, call) {
      if (!context.configured || values.enabled === false) return;
      const bastion = await usableBastion(context, kind, values, undefined, call.signal);
      const keyMemory = { keys: storedIn({ values }).hostKeys };
      await openBeforePlan(context, kind, values, { bastion, keyMemory, until: 'listening' }, call);
    },

    async read(prior, call) {
      const { values } = prior;
      const { signal } = call;
      if (values.enabled === false) return prior;
      const { predecessors, ...recorded } = storedIn(prior);
      const keys = recorded.hostKeys;
      const bastion = await usableBastion(context, kind, values, recorded.record, signal);
      await openBeforePlan(context, kind, values, { bastion, predecessors, keyMemory: { keys }, until: 'tried' }, call);

      let notes = { ...recorded, machine: machineNoteOf(context) } as PrivateData;
      if (bastion && isDeepStrictEqual(bastion, context.bastionOf(kind, values))) {
        const tunnel = { route: await context.route(bastion, signal), spec: kind.request(values).spec, keys };
        notes = await notesOn(context, bastion, await refreshKeys(context, tunnel, signal), signal);
      }
      if ((await context.owner()).command?.skipsConfiguration) await warnIfUnresumable(context, notes.record, call);
      return { values: { ...values, resume: encodePrivateData(notes) }, private: encodePrivateData({ predecessors }) };
    },

    async plan({ config, prior, replaced }, call) {
      const earlier = prior ? storedIn(prior) : decodePrivateData(replaced);
      const renewed = await renewedHops(context, prior?.values.id ?? undefined);
      const planning = { context, kind, config, call, hostKeys: earlier.hostKeys, renewedHops: renewed };
      const plan = await (prior ? planUpdate(planning, prior.values, earlier) : planCreation(planning, earlier));
      // A bastion that was replaced under its old name changes nothing but the key.
      const isUnchanged = prior && !renewed && !hasChanges(plan.values, prior);
      return { ...plan, values: { ...plan.values, resume: isUnchanged ? prior.values.resume : UNKNOWN } };
    },

    planDeletion: (prior, call) => keepPortForRemoval(context, kind, prior.values, storedIn(prior), call),

    async apply({ config, planned, prior }, call) {
      const id = prior?.id ?? newBlockId('resource');
      const { planned: tunnel, hostKeys: keys, renewedHops: renewed } = decodePrivateData(planned.private);
      // A change of white space alone is none to the plan.
      const resumeOf = (notes: PrivateData): string | null =>
        planned.values.resume === UNKNOWN ? encodePrivateData(notes) : planned.values.resume;
      if (config.enabled === false) {
        await tellOfBlock(context, 'mark', { blockId: id, event: 'deleted' }, call);
        const values = { ...withOutputs(kind, config, null, id), resume: resumeOf({ hostKeys: keys }) };
        return { values, private: encodePrivateData({}) };
      }
      const bastion = context.bastionOf(kind, config);
      // The plan lets a kubeconfig be missing that the apply may yet write.
      const route = bastion && (await context.route(bastion, call.signal));
      // Terraform plans again just before this call, when all is known.
      if (!bastion || !route || !tunnel)
        throw new Error('Terraform applied a tunnel whose settings were still unknown.');
      const { port, seenKeys } = await openConfigured(
        context,
        {
          request: tunnel.request,
          bastion,
          name: config.name,
          blockId: id,
          form: 'resource',
          until: 'usable',
          keyMemory: { keys, renewed },
          plannedAs: tunnel.blockId === id ? undefined : tunnel.blockId,
          keepsRecordedPort: !tunnel.isNew && configuredPortOf(config) === null,
        },
        call,
      );
      await handPortOver(context, { id, port }, call);
      const notes = await notesOn(context, bastion, keysAfterLogin(keys, seenKeys, route), call.signal);
      return {
        values: { ...withOutputs(kind, config, port, id), resume: resumeOf(notes) },
        private: encodePrivateData({ predecessors: await predecessorsOnPort(context, { id, port }) }),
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
