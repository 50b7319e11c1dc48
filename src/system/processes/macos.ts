import { isFile } from '../paths.ts';
import type { ProcessFacts, ProcessTable } from './table.ts';
import { query } from './query.ts';

/** One zone and one date format for every caller; UTF-8 keeps `ps` from escaping file names. */
export const PS_ENVIRONMENT = { TZ: 'UTC', LC_TIME: 'C', LC_CTYPE: 'UTF-8' };
export const PS_START_TIME = String.raw`\w{3} \w{3} [ \d]\d \d\d:\d\d:\d\d \d{4}`;

const PS_ROW = new RegExp(`^\\s*(\\d+)\\s+(\\S+)\\s+(${PS_START_TIME})\\s+(.*)$`);
const TAKE_OPERANDS = new Set(['apply', 'import', 'show']);
const TAKE_ONLY_FLAGS = new Set(['plan', 'destroy', 'refresh', 'test', 'validate']);

/** Starts a new argument at each flag; other words continue the argument before them. */
function groupByFlags(words: readonly string[]): string[] {
  const args: string[] = [];
  for (const word of words) {
    const last = args.at(-1);
    const lastIsBareFlag = last !== undefined && /^-[^=]*$/.test(last);
    if (last === undefined || lastIsBareFlag || word.startsWith('-')) args.push(word);
    else args[args.length - 1] = `${last} ${word}`;
  }
  return args;
}

/**
 * `ps` joins arguments with spaces and quotes nothing. The subcommand is found by its name, and a plan
 * file, which comes last, as the longest run of final words that names a file.
 */
export function splitPsArguments(line: string, exists: (path: string) => boolean = isFile): string[] {
  const words = line.split(' ');
  // A folder's name may hold such a word too, as in `-chdir=my test stack`. Then more of the name follows it.
  const couldBeCommand = (word: string, index: number): boolean =>
    TAKE_OPERANDS.has(word) || (TAKE_ONLY_FLAGS.has(word) && (words[index + 1] ?? '-').startsWith('-'));
  const command = words.findIndex((word, index) => index > 0 && couldBeCommand(word, index));
  if (command < 0) return groupByFlags(words);
  const rest = words.slice(command + 1);
  const file = rest.findIndex((_, index) => exists(rest.slice(index).join(' ')));
  return [
    ...groupByFlags(words.slice(0, command)),
    ...words.slice(command, command + 1),
    ...(file < 0 ? groupByFlags(rest) : [...groupByFlags(rest.slice(0, file)), rest.slice(file).join(' ')]),
  ];
}

/** Reads the output of `ps -o ppid=,stat=,lstart=,args=`. */
export function parsePsRow(output: string, exists?: (path: string) => boolean): ProcessFacts | undefined {
  const [, parentPid, state = '', startedAt, args = ''] = PS_ROW.exec(output.replace(/\n$/, '')) ?? [];
  if (startedAt === undefined) return undefined;
  return {
    startedAt,
    parentPid: Number(parentPid),
    zombie: state.startsWith('Z'),
    argv: () => splitPsArguments(args, exists),
  };
}

export const macosProcesses: ProcessTable = {
  pollMs: 1000,
  async describe(pid) {
    const columns = ['ppid=', 'stat=', 'lstart=', 'args='].flatMap((column) => ['-o', column]);
    return parsePsRow(await query('/bin/ps', ['-ww', ...columns, '-p', String(pid)], PS_ENVIRONMENT));
  },
};
