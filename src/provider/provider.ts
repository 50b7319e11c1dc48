import { startSpare } from '../control/spare.ts';
import type { Problem } from '../model/problem.ts';
import type { Provider } from '../plugin/provider.ts';
import { mapValues } from '../plugin/values.ts';
import { BASTION_ATTRIBUTES } from '../settings/bastion-attributes.ts';
import { attributesOf, LEG_BLOCKS } from '../settings/leg-blocks.ts';
import { MACHINE_ATTRIBUTES } from '../settings/machine-settings.ts';
import { UNKNOWN } from '../model/schema.ts';
import { invalidSetting } from '../model/setting.ts';
import { validateBastion, validateLegBlocks } from './validate-route.ts';
import { recoverAndReport } from './recover.ts';
import { closeDataSource, closeResource } from './close.ts';
import type { ProviderContext } from './context.ts';
import { diagnose, diagnosticOf } from './diagnostics.ts';
import { tunnelDataSource } from './forms/data-source.ts';
import { ephemeralTunnel } from './forms/ephemeral.ts';
import { tunnelResource } from './forms/resource.ts';
import { KINDS } from './kinds/kinds.ts';
import { completeSavedPlan, resumeSavedPlan } from './saved-plan/resume.ts';
import { unreadableParts } from './saved-plan/warnings.ts';

const FLAT_ATTRIBUTES = { ...BASTION_ATTRIBUTES, ...MACHINE_ATTRIBUTES };

export function jumphostProvider(context: ProviderContext): Provider<typeof FLAT_ATTRIBUTES> {
  return {
    description:
      'Opens tunnels for the other providers of the same run: through an SSH bastion, through AWS Systems Manager, or to a service inside a Kubernetes cluster.',
    attributes: { ...FLAT_ATTRIBUTES, ...attributesOf(LEG_BLOCKS) },
    dataSources: {
      ...mapValues(KINDS, (kind) => tunnelDataSource(kind, context)),
      jumphost_close: closeDataSource(context),
    },
    resources: {
      ...mapValues(KINDS, (kind) => tunnelResource(kind, context)),
      jumphost_close: closeResource(context),
    },
    ephemeralResources: mapValues(KINDS, (kind) => ephemeralTunnel(kind, context)),

    validate(config, call) {
      validateBastion(config, [], call);
      validateLegBlocks(config, call);
    },
    prepare: (call) => resumeSavedPlan(context, call),
    workAhead: async () => startSpare(await context.owner()),
    diagnose: (error) => diagnose(error),

    async configure(config, coreVersion, call) {
      const { access, direct } = config;
      if (access === UNKNOWN || direct === UNKNOWN) {
        throw invalidSetting(
          undefined,
          `\`${access === UNKNOWN ? 'access' : 'direct'}\` is known only after apply, but tunnels open while Terraform plans.`,
          'It describes this machine, so set it from an input variable or the environment.',
        );
      }
      context.configured = { settings: config, machine: { access, direct }, coreVersion };
      const warn = (problem: Problem): void => call.report(diagnosticOf('warning', problem));
      (await unreadableParts(context)).forEach(warn);
      await completeSavedPlan(context, config, call);
      await recoverAndReport(context, call);
    },
  };
}
