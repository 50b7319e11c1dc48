import { JumphostError } from '../../model/problem.ts';

export interface LinePosition {
  readonly file: string;
  readonly number: number;
}

export interface Line extends LinePosition {
  /** In lower case. */
  readonly keyword: string;
  /** The keyword as the file has it. */
  readonly written: string;
  /** All that follows the keyword and its `=`. */
  readonly rest: string;
}

export const WAY_OUT = 'Or set ssh_config_file to another file, or to "none".';

export function describeLine({ file, number }: LinePosition): string {
  return `${file}, line ${number}`;
}

export function configError(line: LinePosition, cause: string, remedy: string): JumphostError {
  return new JumphostError({
    code: 'ssh-config',
    cause: `${describeLine(line)}: ${cause}`,
    remedy: `${remedy} ${WAY_OUT}`,
  });
}

export function parseLines(text: string, file: string): Line[] {
  const lines: Line[] = [];
  for (const [index, raw] of text.split(/\r\n?|\n/).entries()) {
    const content = raw.trim();
    if (content === '' || content.startsWith('#')) continue;
    const number = index + 1;
    if (content.includes('\0'))
      throw configError({ file, number }, 'It holds a NUL character.', 'Save it as UTF-8.');
    const start = /^("?)([A-Za-z][\w-]*)\1(?:[ \t]*=[ \t]*|[ \t]+|$)/.exec(content);
    // Skipping a mangled Host line would hand its settings to the host above it.
    if (!start) {
      throw configError(
        { file, number },
        'This is not a keyword followed by a value.',
        'Look for stray or invisible characters, such as a no-break space.',
      );
    }
    const written = start[2] ?? '';
    lines.push({
      file,
      number,
      keyword: written.toLowerCase(),
      written,
      rest: content.slice(start[0].length),
    });
  }
  return lines;
}

/** Splits as ssh does: either kind of quote, a few backslash escapes, and `#` at the start of a word. */
export function wordsOf(line: Line): [string, ...string[]] {
  const words: string[] = [];
  let word: string | undefined;
  let quote = '';
  for (let index = 0; index < line.rest.length; index++) {
    const char = line.rest.charAt(index);
    const next = line.rest.charAt(index + 1);
    if (!quote && (char === ' ' || char === '\t')) {
      if (word !== undefined) words.push(word);
      word = undefined;
      continue;
    }
    if (char === '#' && word === undefined) break;
    word ??= '';
    if (char === '\\' && (next === '\\' || next === '"' || next === "'" || (next === ' ' && !quote))) {
      word += next;
      index++;
    } else if (char === quote) quote = '';
    else if (!quote && (char === '"' || char === "'")) quote = char;
    else word += char;
  }
  if (quote) throw configError(line, 'A quote is not closed.', 'Close it.');
  if (word !== undefined) words.push(word);
  if (words.length === 0) throw configError(line, `${line.keyword} has no value.`, 'Give it one.');
  return words as [string, ...string[]];
}

export function onlyWordOf(line: Line): string {
  const words = wordsOf(line);
  if (words.length === 1 && words[0] !== '') return words[0];
  throw configError(line, `${line.keyword} takes one value.`, 'Put quotes around a value with spaces.');
}
