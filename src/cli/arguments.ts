import { parseArgs } from 'node:util';
import { messageOf } from '../model/problem.ts';
import { type CliCommand, type Invocation, UsageError } from './command.ts';

type ArgumentToken = NonNullable<ReturnType<typeof parseArgs>['tokens']>[number];

function tokensOf({ options, runsProgram }: CliCommand, args: readonly string[]): ArgumentToken[] {
  const types = Object.entries(options).flatMap(([name, { value, negatable }]) =>
    (negatable ? [name, `no-${name}`] : [name]).map(
      (one) => [one, { type: value ? 'string' : 'boolean' }] as const,
    ),
  );
  try {
    return parseArgs({
      args: [...args],
      allowPositionals: true,
      tokens: true,
      options: { ...Object.fromEntries(types), help: { type: 'boolean', short: 'h' } },
    }).tokens;
  } catch (error) {
    const hint = runsProgram ? ' The command to run goes after "--".' : '';
    throw new UsageError(messageOf(error).replace(/ To specify a positional.*/s, hint));
  }
}

function checkOperands(command: CliCommand, operands: readonly string[]): void {
  const missing = command.operands.slice(operands.length).find((operand) => !operand.startsWith('['));
  if (missing) throw new UsageError(`${missing} is missing.`);
  const extra = command.operands.at(-1)?.includes('...') ? undefined : operands[command.operands.length];
  if (extra !== undefined) throw new UsageError(`Unexpected argument "${extra}".`);
}

export function parseArguments(
  command: CliCommand,
  args: readonly string[],
): Omit<Invocation, 'print' | 'warn'> {
  const end = command.runsProgram && args.includes('--') ? args.indexOf('--') : args.length;
  const tokens = tokensOf(command, args.slice(0, end));
  const operands = tokens.flatMap((token) => (token.kind === 'positional' ? [token.value] : []));
  const values = (option: string): string[] =>
    tokens.flatMap((token) => {
      if (token.kind !== 'option') return [];
      if (token.name === option) return [token.value ?? 'true'];
      return token.name === `no-${option}` ? ['false'] : [];
    });
  if (values('help').length === 0) checkOperands(command, operands);
  return {
    operands,
    program: args.slice(end + 1),
    has: (option) => values(option).length > 0,
    value: (option) => values(option).at(-1),
    values,
  };
}
