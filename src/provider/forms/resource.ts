import { attendanceOf } from '../../control/attendance.ts';
import { isDeepStrictEqual } from 'node:util';
import { JumphostError } from '../../model/problem.ts';
import { hasUnknown, type Known, UNKNOWN } from '../../model/schema.ts';
import type { Resource, WithPrivate } from '../../plugin/provider.ts';
import type { ProviderContext } from '../context.ts';
import { keysAfterLogin, refreshKeys, renewedHops } from '../host-keys.ts';
import type { TunnelKind } from '../kinds/kind.ts';
import { newBlockId } from '../keys.ts';
import { tellOfBlock } from '../leases.ts';
import { openConfigured } from '../open.ts';
import { handPortOver, predecessorsOnPort } from '../saved-plan/hand-over.ts';
import { machineNoteOf, notesOn } from '../resume/notes.ts';
import {
  decodePrivateData,
  decodeStored,
  encodePrivateData,
  type PrivateData,
  restored,
  RESUME,
} from '../resume/private-data.ts';
import { warnIfUnresumable } from '../saved-plan/warnings.ts';
import {
  type SecretNotes,
  secretNotesOf,
  secretNotStored,
  secretsIn,
  withoutSecrets,
  withWriteOnlySecrets,
} from '../secrets.ts';
import {
  type TunnelAttributes,
  tunnelBlock,
  type TunnelDraft,
  type TunnelValues,
  withOutputs,
} from '../tunnel-values.ts';
import { configuredPortOf, planCreation } from './resource-plan.ts';
import { checkSecrets, concealsSecrets } from './resource-secrets.ts';
import { planUpdate } from './resource-update.ts';
import {
  bastionOfState,
  keepPortForRemoval,
  openBeforePlan,
  successorInSavedPlan,
  usableBastion,
} from './resource-state.ts';

type ResourceAttributes = TunnelAttributes & typeof RESUME;
type ResourceState = WithPrivate<Known<ResourceAttributes>>;

/** A state's values as this machine can use them, and all else that it has of the tunnel. */
function unpack(state: ResourceState): { values: TunnelValues; stored: PrivateData } {
  const stored = decodeStored(state.values.resume, state.private);
  return { values: restored(state.values, stored), stored };
}

/** Terraform sees no change in a write-only attribute, so `resume` has to show it. */
function hasChanges(
  planned: TunnelDraft,
  { values }: ResourceState,
  { stored, withheld }: SecretNotes,
): boolean {
  const after: Readonly<Record<string, unknown>> = withoutSecrets(planned);
  const isChanged = ([name, value]: [string, unknown]): boolean =>
    name !== 'resume' && !isDeepStrictEqual(after[name], value);
  return (
    hasUnknown(planned) ||
    Object.entries(withoutSecrets(values)).some(isChanged) ||
    !isDeepStrictEqual(secretNotesOf(planned), { stored, withheld })
  );
}

export function tunnelResource(kind: TunnelKind, context: ProviderContext): Resource<ResourceAttributes> {
  const block = tunnelBlock(kind);
  return {
    ...block,
    attributes: { ...withWriteOnlySecrets(block.attributes), ...RESUME },

    conceal: (values) => (concealsSecrets(context) ? withoutSecrets(values) : values),

    // Secrets that are among the attributes move into `resume`, where they serve until the next apply.
    upgrade(state) {
      const outputs = kind.outputs(state, state.enabled === false ? null : kind.request(state).listenPort);
      const added = Object.entries(outputs).filter(([name]) => name === 'host_header');
      const secrets = secretsIn(state);
      if (Object.keys(secrets).length === 0) return Object.fromEntries(added);
      const resume = encodePrivateData({ ...decodePrivateData(state.resume), stored: secrets });
      return { ...Object.fromEntries(added), resume };
    },

    // The only call during a dependent's `import`.
    async load(state, call) {
      if (!context.configured || state.enabled === false) return;
      const { values, stored } = unpack({ values: state });
      const owner = await context.owner();
      const isImport = owner.command?.name === 'import';
      if (stored.withheld && isImport) {
        const need = 'The `import` command does not read its configuration, though an `import` block does.';
        throw new JumphostError(secretNotStored(stored.withheld, need));
      }
      const bastion = await usableBastion(context, kind, values, undefined, call.signal);
      const keyMemory = { keys: stored.hostKeys };
      // At the dependent's connection, no plugin would be waiting to take the login's questions.
      const until = isImport && attendanceOf(owner).canAsk ? 'tried' : 'listening';
      await openBeforePlan(context, kind, values, { bastion, keyMemory, until }, call);
    },

    async read(prior, call) {
      if (prior.values.enabled === false) return prior;
      const { signal } = call;
      const { command } = await context.owner();
      const { values, stored } = unpack(prior);
      const { predecessors, ...recorded } = stored;
      const { hostKeys: keys, withheld } = recorded;
      if (withheld && command?.onlyRefreshes)
        throw new JumphostError(secretNotStored(withheld, 'A refresh does not read the configuration.'));
      const bastion = await usableBastion(context, kind, values, recorded.record, signal);
      await openBeforePlan(
        context,
        kind,
        values,
        { bastion, predecessors, keyMemory: { keys }, until: 'tried' },
        call,
      );

      let notes: PrivateData = { ...recorded, machine: machineNoteOf(context) };
      if (bastion && isDeepStrictEqual(bastion, bastionOfState(context, kind, values))) {
        const tunnel = { route: await context.route(bastion, signal), spec: kind.request(values).spec, keys };
        const now = await notesOn(context, bastion, await refreshKeys(context, tunnel, signal), signal);
        notes = { ...notes, ...now, origin: recorded.origin ?? now.origin };
      }
      if (command?.skipsConfiguration) await warnIfUnresumable(context, notes.record, call);
      return {
        values: { ...prior.values, resume: encodePrivateData(notes) },
        private: encodePrivateData({ predecessors }),
      };
    },

    async plan({ config, prior, replaced }, call) {
      const { values, stored = decodePrivateData(replaced) } = prior ? unpack(prior) : {};
      await checkSecrets(context, config, prior && stored, call);
      const renewed = await renewedHops(context, values?.id ?? undefined);
      const planning = { context, kind, config, call, hostKeys: stored.hostKeys, renewedHops: renewed };
      const plan = await (values ? planUpdate(planning, values, stored) : planCreation(planning, stored));
      // A bastion that was replaced under its old name changes nothing but the key.
      const isUnchanged = prior && !renewed && !hasChanges(plan.values, prior, stored);
      return { ...plan, values: { ...plan.values, resume: isUnchanged ? prior.values.resume : UNKNOWN } };
    },

    planDeletion(prior, call) {
      const { values, stored } = unpack(prior);
      return keepPortForRemoval(context, kind, values, stored, call);
    },

    async apply({ config, planned, prior }, call) {
      const id = prior?.id ?? newBlockId('resource');
      const { planned: tunnel, hostKeys: keys, renewedHops: renewed } = decodePrivateData(planned.private);
      // A change of white space alone is none to the plan.
      const resumeOf = (notes: PrivateData): string | null =>
        planned.values.resume === UNKNOWN
          ? encodePrivateData({ ...notes, ...secretNotesOf(config) })
          : planned.values.resume;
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
      const configuresPort = configuredPortOf(config) !== null;
      const { port, seenKeys } = await openConfigured(
        context,
        {
          request: tunnel.request,
          bastion,
          name: config.name,
          blockId: id,
          key: tunnel.key,
          form: 'resource',
          until: 'usable',
          keyMemory: { keys, renewed },
          plannedAs: tunnel.blockId === id ? undefined : tunnel.blockId,
          keepsRecordedPort: !tunnel.isNew && !configuresPort,
        },
        call,
      );
      await handPortOver(context, { id, port }, call);
      const notes = await notesOn(context, bastion, keysAfterLogin(keys, seenKeys, route), call.signal);
      // A newly chosen port was handed over by nobody.
      const predecessors =
        tunnel.isNew && !configuresPort ? undefined : await predecessorsOnPort(context, { id, port });
      return {
        values: { ...withOutputs(kind, config, port, id), resume: resumeOf(notes) },
        private: encodePrivateData({ predecessors }),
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
