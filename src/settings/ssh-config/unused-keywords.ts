// What the provider says of the lines that it does not act on.
import type { ConfigNote } from '../../legs/ssh/spec.ts';
import { JumphostError, type Problem } from '../../model/problem.ts';
import type { Machine } from '../../system/machine.ts';
import { printable } from '../../system/printable.ts';
import { KEYWORD_GROUPS, KEYWORD_NAMES } from './keywords.ts';
import { type Line, describeLine } from './lines.ts';
import type { Options } from './options.ts';

const TURNED_OFF = /^["']?(no|false|none|internal)["']?(\s|$)/i;
const LISTED_LINES = 10;

/** One note for each keyword that is in force for the host and that the provider lacks. */
export function notesOnUnavailable(
  options: Options,
  usesProxyCommand: boolean,
  machine: Machine,
): ConfigNote[] {
  return KEYWORD_GROUPS.flatMap((group) => {
    if (group.status !== 'unavailable') return [];
    return group.names.flatMap((name) => {
      const line = options.first(name.toLowerCase());
      if (!line || TURNED_OFF.test(line.rest)) return [];
      if (name === 'ProxyUseFdpass' && !usesProxyCommand) return [];
      if (group.onByDistributions && line.file.startsWith(machine.systemSshFolder)) return [];
      const text = `ssh_config sets ${name} (${describeLine(line)}), which the provider does not have. ${group.note}`;
      return { stage: group.stage, text };
    });
  });
}

/** Throws for a near miss, whose line was surely meant to count. Any other word may be the keyword of another ssh. */
export function checkUnknownKeywords(lines: readonly Line[]): Problem | undefined {
  const nearMisses = lines.filter(({ keyword }) => nearestKeyword(keyword) !== undefined);
  if (nearMisses.length > 0) throw new JumphostError(unknownKeywords(nearMisses));
  return lines.length > 0 ? unknownKeywords(lines) : undefined;
}

function unknownKeywords(lines: readonly Line[]): Problem {
  const sentences = lines.slice(0, LISTED_LINES).map((line) => {
    const meant = nearestKeyword(line.keyword);
    // A line that is far from any keyword may be a pasted secret.
    return meant === undefined
      ? `${describeLine(line)}: Its first word is not a keyword, so the line has no effect.`
      : `${describeLine(line)}: ${printable(line.written, 60)} is not a keyword. Did you mean ${meant}?`;
  });
  if (lines.length > LISTED_LINES)
    sentences.push(`There are ${lines.length - LISTED_LINES} more such lines.`);
  return {
    code: 'ssh-config-keyword',
    cause: sentences.join('\n'),
    remedy:
      'Correct the spelling. If another ssh knows the keyword, name it in an IgnoreUnknown line above it.',
  };
}

/** The keyword that a slip or two of the fingers would turn into `word`. */
export function nearestKeyword(word: string, among = KEYWORD_NAMES): string | undefined {
  let nearest: string | undefined;
  let mostEdits = word.length < 6 ? 1 : word.length < 14 ? 2 : 3;
  for (const name of among) {
    if (Math.abs(name.length - word.length) > mostEdits) continue;
    const edits = editDistance(word, name.toLowerCase());
    if (edits > mostEdits) continue;
    nearest = name;
    mostEdits = edits - 1;
  }
  return nearest;
}

/** Counts letters added, dropped or changed, and neighbours swapped. */
function editDistance(a: string, b: string): number {
  const rows = [Array.from({ length: b.length + 1 }, (_, index) => index)];
  const at = (i: number, j: number): number => rows[i]?.[j] ?? Infinity;
  for (let i = 1; i <= a.length; i++) {
    const row = [i];
    rows.push(row);
    for (let j = 1; j <= b.length; j++) {
      const change = at(i - 1, j - 1) + (a[i - 1] === b[j - 1] ? 0 : 1);
      const swap = a[i - 1] === b[j - 2] && a[i - 2] === b[j - 1] ? at(i - 2, j - 2) + 1 : Infinity;
      row.push(Math.min(at(i - 1, j) + 1, at(i, j - 1) + 1, change, swap));
    }
  }
  return at(a.length, b.length);
}
