import {
  ALL_CORES,
  type Core,
  hasEphemeralResources,
  isAtLeast,
  releaseOf,
} from '../../../scripts/tools/cores.ts';

export const FORMS = ['data source', 'resource', 'ephemeral'] as const;
export type Form = (typeof FORMS)[number];

/** The rows of the table in docs/guides/choosing-a-form.md. Each is also the title of its tests. */
export const ROWS = [
  'create',
  'update',
  '`-replace`',
  '`-target`',
  '`-refresh=false`',
  '`-refresh-only`',
  '`import` of a dependent',
  'removal of the last dependent',
  'destroy',
  '`destroy -refresh=false`',
  '`terraform test`',
  'saved plan: create',
  'saved plan: update',
  'saved plan: removal',
  'saved plan: destroy',
  'saved plan: key text in the provider block',
  'saved plan: a missing key stops it unapplied',
  'saved plan: providers with `for_each`',
  'saved plan: another bastion stops it unapplied',
  "saved plan: another person's HOME",
  'saved plan: encrypted',
  'a secret in `bastion` stays out of the state',
  'endpoint, CA and bastion unknown: create',
  'endpoint, CA and bastion unknown: destroy',
  'tunnel added to an existing root',
  '`jumphost_close` resource: two applies, destroy',
  '`jumphost_close` data source: two applies, destroy',
  'changed target',
  'rotated key',
  'replaced bastion',
  'bastion gone for good',
  'an impostor on a fresh runner is refused',
] as const;
export type Row = (typeof ROWS)[number];

export const RESOURCE_ONLY: readonly Row[] = [
  'changed target',
  'rotated key',
  'replaced bastion',
  'bastion gone for good',
  'an impostor on a fresh runner is refused',
];

/** `npm run matrix` sets this: all cores, and the kubernetes provider throughout. */
export const WHOLE_TABLE = process.env.JUMPHOST_TEST_WHOLE_TABLE === '1';

/** For the rows in which an older release behaves differently. */
export const CORES: readonly Core[] = WHOLE_TABLE
  ? ALL_CORES
  : ['terraform-1.15.5', 'terraform-1.5.7', 'opentofu-1.11.5'];

export function formsOf(core: Core): Form[] {
  return FORMS.filter((form) => form !== 'ephemeral' || hasEphemeralResources(core));
}

/** Cells that Terraform itself makes impossible. Their tests assert the failure. */
export interface Limit {
  applies(row: Row, form: Form, core: Core): boolean;
  failure: RegExp;
  reason: string;
  instead: string;
}

export const LIMITS: readonly Limit[] = [
  {
    applies: (row, _, core) =>
      row === '`terraform test`' && !isAtLeast(core, { terraform: '1.6', opentofu: '1.6' }),
    failure: /command is experimental.*No tests defined/,
    reason: 'Test files came with Terraform 1.6.',
    instead: 'A later release',
  },
  {
    applies: (row, form, core) =>
      row === 'saved plan: key text in the provider block' &&
      form !== 'ephemeral' &&
      !isAtLeast(core, { terraform: '1.10', opentofu: '1.11' }),
    failure: /connection reset by peer|EOF/,
    reason:
      'These releases do not configure a provider that has nothing to apply, so the key never reaches it. The same goes for a command or `proxy_url`. The plan warns.',
    instead:
      '`private_key_file`, the agent, ssh_config, `JUMPHOST_PRIVATE_KEY`, or `bastion` with `store_secrets`',
  },
  {
    applies: (row, form) => row === '`destroy -refresh=false`' && form === 'data source',
    failure: /connect: connection refused/,
    reason: 'This command reads no data source, so nothing opens the tunnel.',
    instead: 'The resource, or `destroy` with its refresh',
  },
  {
    applies: (row, form, core) =>
      row === '`-refresh-only`' && form === 'ephemeral' && core === 'opentofu-1.11.5',
    failure: /Invalid refresh-only plan.*This is a bug in OpenTofu/,
    reason:
      'OpenTofu takes [any ephemeral resource](https://github.com/opentofu/opentofu/issues/3774) for a change, and rejects its own plan.',
    instead: 'The resource or the data source',
  },
  {
    applies: (row, form) => row.startsWith('`jumphost_close`') && form === 'ephemeral',
    failure: /Invalid use of ephemeral value|Ephemeral value used in non-ephemeral context/,
    reason: 'An ephemeral value cannot go into a block that is kept in the state.',
    instead: 'No close: Terraform closes an ephemeral tunnel by itself',
  },
  {
    applies: (row, form) => row === 'saved plan: a missing key stops it unapplied' && form === 'ephemeral',
    failure: /The apply began.*Error: The bastion refused the login/,
    reason:
      'A plan holds nothing of an ephemeral tunnel. The error names the key, but other resources have begun to change.',
    instead: 'The resource or the data source',
  },
  {
    applies: (row, _, core) =>
      row === 'saved plan: providers with `for_each`' && releaseOf(core).product === 'terraform',
    failure: /Reserved argument name in provider block/,
    reason: 'Only OpenTofu has `for_each` on a provider block.',
    instead: 'An alias for each',
  },
  {
    applies: (row, form) => row === 'saved plan: another bastion stops it unapplied' && form === 'ephemeral',
    failure: /The apply went through the other bastion/,
    reason: 'A plan holds nothing of an ephemeral tunnel, so the apply goes by its own variables.',
    instead: 'A `host_key` that only the right bastion has, or another form',
  },
  {
    applies: (row, _, core) => row === 'saved plan: encrypted' && releaseOf(core).product === 'terraform',
    failure: /Blocks of type "encryption" are not expected here/,
    reason: 'Only OpenTofu encrypts plans.',
    instead: 'A plan that is not encrypted',
  },
  {
    applies: (row, form, core) =>
      row === 'a secret in `bastion` stays out of the state' &&
      form === 'resource' &&
      !isAtLeast(core, { terraform: '1.11', opentofu: '1.11' }),
    failure: /Error: The state would hold a secret/,
    reason: 'Write-only arguments came with release 1.11, so the plan is refused.',
    instead: 'The provider block, a file, the agent, the data source, or `store_secrets`',
  },
];

export function limitOf(row: Row, form: Form, core: Core): Limit | undefined {
  return LIMITS.find((limit) => limit.applies(row, form, core));
}
