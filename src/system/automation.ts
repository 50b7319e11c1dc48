import { type Machine, variable } from './machine.ts';

/** Most services set `CI`. The others here do not. */
const VARIABLES = [
  'CI',
  'TF_IN_AUTOMATION',
  'TFC_RUN_ID', // HCP Terraform and Terraform Enterprise
  'ATLANTIS_TERRAFORM_VERSION',
  'TF_VAR_spacelift_run_id',
  'ENV0_ENVIRONMENT_ID',
  'SCALR_RUN_ID',
  'TF_BUILD', // Azure Pipelines
  'CODEBUILD_BUILD_ID',
  'BUILD_TAG', // Jenkins
  'TEAMCITY_VERSION',
  'bamboo_buildKey',
];

/** The variable which shows that a service, and not a person, has started this process. */
export function automationVariable(machine: Machine): string | undefined {
  return VARIABLES.find((name) => !/^(false|0)$/i.test(variable(machine, name) ?? 'false'));
}
