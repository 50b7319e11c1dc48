import type { CliCommand, Option } from './command.ts';
import { table, wrap } from './layout.ts';

const HELP_OPTION = ['-h, --help', 'Show this help'];
const COLUMNS = { name: 30, description: 66 };

export function generalHelp(commands: readonly CliCommand[]): string {
  return [
    'Usage: jumphost COMMAND [OPTIONS]',
    'A Terraform and OpenTofu provider that opens tunnels through an SSH bastion, AWS SSM, Google IAP,\n' +
      'Azure Bastion or Kubernetes.\n' +
      'Terraform starts the provider by itself; these commands are for people.',
    `Commands:\n${table(
      commands.map(({ name, summary }) => [name, summary]),
      '  ',
    )}`,
    `Options:\n${table([HELP_OPTION, ['-V, --version', 'Show the version']], '  ')}`,
    'Run "jumphost COMMAND --help" for the options of a command.',
  ].join('\n\n');
}

function linesOf(name: string, description: string): string[] {
  const [first = '', ...rest] = wrap(description, COLUMNS.description);
  const indented = (line: string): string => ' '.repeat(COLUMNS.name + 2) + line;
  const head =
    name.length > COLUMNS.name ? [name, indented(first)] : [`${name.padEnd(COLUMNS.name)}  ${first}`];
  return [...head, ...rest.map(indented)];
}

function describeOption([name, { value, negatable, description }]: [string, Option]): string[] {
  return linesOf(`  --${negatable ? '[no-]' : ''}${name}${value ? ` ${value}` : ''}`, description);
}

export function commandHelp({ name, summary, details, operands, options, runsProgram }: CliCommand): string {
  const entries = Object.entries<Option>({ ...options, help: { description: 'Show this help; also -h' } });
  const headingOf = ([, { group = 'Options' }]: [string, Option]): string => group;
  const sections = [...new Set(['Options', ...entries.map(headingOf)])].map((heading) =>
    [`${heading}:`, ...entries.filter((entry) => headingOf(entry) === heading).flatMap(describeOption)].join(
      '\n',
    ),
  );
  return [
    ['Usage: jumphost', name, '[OPTIONS]', ...operands, ...(runsProgram ? ['-- COMMAND...'] : [])].join(' '),
    `${summary}.`,
    ...(details ? [details] : []),
    ...sections,
  ].join('\n\n');
}
