import { createHash } from 'node:crypto';
import { JumphostError } from '../../model/problem.ts';
import { isInertHost, isPlainName } from '../../model/checks.ts';
import { type Machine, verbatimVariable } from '../../system/machine.ts';
import { pathsOf, splitHome } from '../../system/paths.ts';
import { configError, type Line, describeLine } from './lines.ts';

/** The value of each `%` token by its letter; undefined where the machine has none. */
export type Tokens = Readonly<Record<string, string | undefined>>;

export interface Destination {
  /** As it was asked for. */
  readonly alias: string;
  readonly host: string;
  readonly port: number;
  readonly username: string | undefined;
  readonly hostKeyAlias: string | undefined;
  readonly jumpHost: string;
}

/** A user name or an alias may hold characters that a shell or a glob would act on. */
const USER_TOKENS = 'ru';
const HOST_TOKENS = 'hnk';

/** A name that repeats %h grows exponentially along a chain of jumps. */
const LONGEST_EXPANSION = 65_536;

export function tokensOf(destination: Destination, machine: Machine): Tokens {
  const { alias, host, port, username, hostKeyAlias, jumpHost } = destination;
  return {
    get C() {
      return createHash('sha1')
        .update([machine.hostname, host, port, username, jumpHost].join(''))
        .digest('hex');
    },
    d: machine.home,
    h: host,
    i: machine.uid?.toString(),
    j: jumpHost,
    k: hostKeyAlias ?? alias,
    L: machine.hostname.split('.')[0],
    l: machine.hostname,
    n: alias,
    p: String(port),
    r: username,
    u: machine.username,
  };
}

interface Expansion {
  /** Also expand `${NAME}` from this machine's environment. */
  readonly variablesOf?: Machine;
  /** The result is run, or chooses a file that can name commands. */
  readonly plainNamesOnly?: boolean;
  readonly keepUnknown?: boolean;
  /** The letters of tokens that a later step fills in. For its sake, every other percent sign is doubled. */
  readonly forLater?: string;
}

/** One pass, so that what a token or variable holds is never expanded in turn. */
export function expand(text: string, line: Line, tokens: Tokens, how: Expansion = {}): string {
  const { variablesOf: machine, plainNamesOnly, keepUnknown, forLater } = how;
  const valueOf = (whole: string, letter?: string, name?: string): string => {
    if (letter === undefined) {
      if (!machine || name === undefined) return whole;
      const value = verbatimVariable(machine, name);
      if (value !== undefined || Object.hasOwn(machine.env, name)) return value ?? '';
      throw configError(line, `The environment variable ${name} is not set.`, 'Set it.');
    }
    if (letter === '%') return '%';
    if (!Object.hasOwn(tokens, letter)) {
      if (keepUnknown) return whole;
      throw configError(line, `${whole} is not a token of ${line.keyword}.`, 'Write %% for a percent sign.');
    }
    const value = tokens[letter];
    if (value === undefined) {
      throw configError(line, `${whole} has no value for the user who runs Terraform.`, 'Set HOME and USER.');
    }
    return plainNamesOnly ? plain(letter, value, describeLine(line)) : value;
  };
  let length = text.length;
  return text.replace(/%([^]?)|\$\{(\w{1,256})\}/g, (whole, letter?: string, name?: string) => {
    if (letter && forLater?.includes(letter)) return whole;
    const found = valueOf(whole, letter, name);
    const value = forLater === undefined ? found : found.replaceAll('%', '%%');
    length += value.length;
    if (length <= LONGEST_EXPANSION) return value;
    throw configError(line, `Expanded, it is longer than ${LONGEST_EXPANSION} characters.`, 'Shorten it.');
  });
}

/** Undefined for a `~` without a home folder: no such file can exist. */
export function expandPath(
  text: string,
  line: Line,
  tokens: Tokens,
  {
    machine,
    base = machine.cwd,
    plainNamesOnly,
  }: { machine: Machine; base?: string; plainNamesOnly?: boolean },
): string | undefined {
  const parts = splitHome(text, machine);
  if (!parts) return undefined;
  const rest = expand(parts.rest, line, tokens, { variablesOf: machine, plainNamesOnly });
  return pathsOf(machine).resolve(base, parts.home + rest);
}

/** For `proxy_command`. Other percent signs stay, since arguments hold URLs and format strings. */
export function expandArgument(word: string, tokens: Tokens): string {
  return word.replace(/%([%hpr])/g, (_, letter: string) =>
    letter === '%' ? '%' : plain(letter, tokens[letter] ?? '', 'proxy_command'),
  );
}

// Quoting cannot help: the token may stand inside any quotes, or be handed on to a second shell.
function plain(letter: string, value: string, place: string): string {
  if (HOST_TOKENS.includes(letter) && !isInertHost(value)) {
    throw new JumphostError({
      code: 'invalid-setting',
      cause: `${place} uses %${letter}, but the host name holds characters that could change the meaning of a command.`,
      remedy: `Use a name without wildcards, ".." or a leading "~", or write the name there in place of %${letter}.`,
    });
  }
  if (!USER_TOKENS.includes(letter) || isPlainName(value)) return value;
  throw new JumphostError({
    code: 'invalid-setting',
    cause: `${place} uses %${letter}, but the user name holds characters that could change the meaning of a command.`,
    remedy: `Use a name of letters, digits and "_.:@+-", or write the name there in place of %${letter}.`,
  });
}
