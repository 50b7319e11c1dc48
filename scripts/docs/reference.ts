import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import type { Block } from '../../src/plugin/provider.ts';
import { type Attribute, type Attributes, isBlock } from '../../src/model/schema.ts';
import { ProviderContext } from '../../src/provider/context.ts';
import { jumphostProvider } from '../../src/provider/provider.ts';
import { type Form, PROVIDER_USAGE, usageOf } from './usage.ts';

const FORMS = [
  { form: 'resource', blocks: 'resources', folder: 'resources', title: 'Resource' },
  { form: 'data', blocks: 'dataSources', folder: 'data-sources', title: 'Data Source' },
  {
    form: 'ephemeral',
    blocks: 'ephemeralResources',
    folder: 'ephemeral-resources',
    title: 'Ephemeral Resource',
  },
] as const;

const NESTED_TYPE_NAMES = { single: 'object', list: 'list of object', block: 'block', blocks: 'blocks' };

/** The guides of the types that have one of their own. */
const OWN_GUIDES: Readonly<Record<string, readonly string[]>> = {
  jumphost_ssm: ['[AWS](../guides/aws.md)'],
  jumphost_iap: ['[Google Cloud](../guides/google.md)'],
  jumphost_azure_bastion: ['[Azure](../guides/azure.md)'],
  jumphost_kubernetes: ['[Kubernetes](../guides/kubernetes.md)'],
};

const code = (names: readonly string[]): string => names.map((name) => `\`${name}\``).join(', ');

function row(
  [name, { type, presence, sensitive, description }]: [string, Attribute],
  toIndex: string,
): string {
  const typeName = typeof type === 'string' ? type : NESTED_TYPE_NAMES[type.nesting];
  const notes = [
    presence === 'required' && 'required',
    presence === 'defaulted' && 'also an output',
    sensitive && 'sensitive',
  ];
  let members = '';
  if (name === 'bastion') members = " It takes the [provider's settings](../index.md#settings).";
  else if (typeof type !== 'string' && isBlock(type)) members = ` See [its settings](${toIndex}#${name}).`;
  else if (typeof type !== 'string') members = ` Each takes ${code(Object.keys(type.attributes))}.`;
  return `| \`${name}\` | ${[typeName, ...notes].filter(Boolean).join(', ')} | ${description}${members} |`;
}

function table(heading: string, attributes: Attributes, outputs: boolean, toIndex = '../index.md'): string {
  const rows = Object.entries(attributes).filter(([, { presence }]) => (presence === 'computed') === outputs);
  return [
    `## ${heading}`,
    '',
    '| Name | Type | Meaning |',
    '|---|---|---|',
    ...rows.map((one) => row(one, toIndex)),
  ].join('\n');
}

function nestedBlockTables(attributes: Attributes): string[] {
  const tables = Object.entries(attributes).flatMap(([name, { type }]) =>
    typeof type !== 'string' && isBlock(type)
      ? [table(name, type.attributes, false, ''), ...nestedBlockTables(type.attributes)]
      : [],
  );
  // Two blocks may have the same block within them.
  return [...new Set(tables)];
}

function page(
  title: string,
  { description }: Block<Attributes>,
  example: string,
  sections: readonly string[],
): string {
  return `${[
    `---\npage_title: ${JSON.stringify(title)}\ndescription: ${JSON.stringify(description)}\n---`,
    '<!-- Generated from the schema by `npm run docs`. -->',
    `# ${title}`,
    description,
    `\`\`\`hcl\n${example}\n\`\`\``,
    ...sections,
  ].join('\n\n')}\n`;
}

function blockPage(type: string, block: Block<Attributes>, form: Form, title: string): string {
  const guides = [
    ...(OWN_GUIDES[type] ?? []),
    '[Choosing a form](../guides/choosing-a-form.md)',
    '[Tunnels and ports](../guides/tunnels.md)',
  ];
  return page(`${type} (${title})`, block, usageOf(type, form), [
    `See ${new Intl.ListFormat('en-GB').format(guides)}.`,
    table('Inputs', block.attributes, false),
    table('Outputs', block.attributes, true),
  ]);
}

/** Each page's text, by its path within docs/. */
export function referencePages(): Map<string, string> {
  const provider = jumphostProvider(new ProviderContext(false));
  const pages = new Map<string, string>();
  const links = new Map<string, string[]>();
  for (const { form, blocks, folder, title } of FORMS) {
    for (const [type, block] of Object.entries<Block<Attributes>>(provider[blocks])) {
      const path = `${folder}/${type.replace('jumphost_', '')}.md`;
      pages.set(path, blockPage(type, block, form, title));
      links.set(type, [...(links.get(type) ?? []), `[${title.toLowerCase()}](${path})`]);
    }
  }
  const blockRows = [...links].map(([type, forms]) => `| \`${type}\` | ${forms.join(', ')} |`);
  const index = page('Jumphost Provider', provider, PROVIDER_USAGE, [
    'Start with [the tutorial](guides/tutorial.md), which goes from install to destroy. ' +
      '[Tunnels and ports](guides/tunnels.md) says which block to use, and ' +
      '[Choosing a form](guides/choosing-a-form.md) which of its forms.',
    ['## Blocks', '', '| Block | Forms |', '|---|---|', ...blockRows].join('\n'),
    table('Settings', provider.attributes, false, ''),
    'All are optional. What is not set here comes from the `JUMPHOST_` environment variables, then from ' +
      'ssh_config, as [Settings and ssh_config](guides/ssh-config.md) describes.',
    ...nestedBlockTables(provider.attributes),
    readFileSync(join(import.meta.dirname, 'values-and-limits.md'), 'utf8').trimEnd(),
  ]);
  return pages.set('index.md', index);
}
