import { KEY_TOKENS, type KnownHostsCommand } from '../../legs/ssh/spec.ts';
import { programCommand } from '../../system/commands.ts';
import type { Machine } from '../../system/machine.ts';
import { describeLine, wordsOf } from './lines.ts';
import type { Options } from './options.ts';
import { expand, type Tokens } from './tokens.ts';

/** No shell runs it, and its first word is not expanded. */
export function knownHostsCommandOf(
  options: Options,
  tokens: Tokens,
  machine: Machine,
): KnownHostsCommand | undefined {
  const line = options.first('knownhostscommand');
  if (!line || line.rest.toLowerCase() === 'none') return undefined;
  const [program, ...words] = wordsOf(line);
  const how = { variablesOf: machine, plainNamesOnly: true, forLater: KEY_TOKENS };
  const args = words.map((word) => expand(word, line, tokens, how));
  return {
    command: programCommand('KnownHostsCommand', [program, ...args], machine),
    fingerprintHash: options.choice('fingerprinthash', { sha256: 'sha256', md5: 'md5' } as const) ?? 'sha256',
    place: describeLine(line),
  };
}
