import type { TerraformCommand } from '../model/lease.ts';

const SUBCOMMANDS = new Set(
  (
    'apply console destroy env fmt force-unlock get graph import init login logout metadata modules output plan ' +
    'providers query refresh rpcapi show stacks state taint test untaint validate version workspace'
  ).split(' '),
);

// Every other flag is a switch, or has its value behind `=`.
const FLAGS_WITH_VALUES = new Set(
  (
    'backup deprecation exclude exclude-file generate-config-out invoke json-into lock-timeout out ' +
    'parallelism replace state state-out target target-file var var-file'
  ).split(' '),
);

/** Splits `TF_CLI_ARGS` as Terraform does: quotes and backslashes, and no expansion. */
export function splitShellWords(text: string): string[] {
  const words = text.match(/(?:'[^']*'|"(?:[^"\\]|\\.)*"|\\.|[^\s'"\\])+/gs) ?? [];
  return words.map((word) =>
    word.replace(
      /'([^']*)'|"((?:[^"\\]|\\.)*)"|\\(.)/gs,
      (_, single?: string, double?: string, escaped?: string) =>
        single ?? double?.replace(/\\(.)/gs, '$1') ?? escaped ?? '',
    ),
  );
}

interface Arguments {
  readonly flags: readonly (readonly [name: string, value: string])[];
  readonly operand?: string;
}

function parseArguments(args: readonly string[]): Arguments {
  const flags: [string, string][] = [];
  for (let index = 0; index < args.length; index++) {
    if (args[index] === '--') return { flags, operand: args[index + 1] };
    const [, name, value] = /^--?([^=]+)(?:=(.*))?$/s.exec(args[index] ?? '') ?? [];
    if (name === undefined) return { flags, operand: args[index] };
    flags.push([name, value ?? (FLAGS_WITH_VALUES.has(name) ? args[++index] : undefined) ?? 'true']);
  }
  return { flags };
}

function subcommandOf(
  argv: readonly string[],
  env: NodeJS.ProcessEnv,
): (Arguments & { name: string }) | undefined {
  // By its name, since an emulator or a loader puts itself and its own options before Terraform's.
  const position = argv.findIndex((arg, index) => index > 0 && SUBCOMMANDS.has(arg));
  const name = argv[position];
  if (name === undefined) return undefined;
  const args = [
    ...splitShellWords(env[`TF_CLI_ARGS_${name}`] ?? ''),
    ...splitShellWords(env.TF_CLI_ARGS ?? ''),
    ...argv.slice(position + 1),
  ];
  return { name, ...parseArguments(args) };
}

/** The command's `-var` and `-var-file` options, as a value for `TF_CLI_ARGS`. They may hold secrets. */
export function variableOptionsOf(argv: readonly string[], env: NodeJS.ProcessEnv): string {
  const options = (subcommandOf(argv, env)?.flags ?? []).filter(
    ([name]) => name === 'var' || name === 'var-file',
  );
  return options.map(([name, value]) => `'-${name}=${value.replaceAll("'", `'"'"'`)}'`).join(' ');
}

/**
 * Reads Terraform's command line. A plan file is relative to the folder of `-chdir`, which is also the
 * plugin's own, so that flag needs only to be skipped. Undefined if this is no command line of Terraform's.
 */
export function parseTerraformCommand(
  argv: readonly string[],
  env: NodeJS.ProcessEnv,
): TerraformCommand | undefined {
  const subcommand = subcommandOf(argv, env);
  if (!subcommand) return undefined;
  const { name, operand } = subcommand;
  const flags = new Map(subcommand.flags);
  const isOn = (flag: string): boolean => /^(1|t|true)$/i.test(flags.get(flag) ?? '');
  return {
    name,
    planFile: name === 'apply' ? operand : undefined,
    savesPlan: name === 'plan' && Boolean(flags.get('out')),
    skipsConfiguration: isOn('destroy') || isOn('refresh-only'),
    onlyRefreshes: name === 'refresh' || isOn('refresh-only'),
    refusesInput: [flags.get('input'), env.TF_INPUT].some((value) => /^(0|f|false)$/i.test(value ?? '')),
  };
}
