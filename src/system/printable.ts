import { stripVTControlCharacters } from 'node:util';

/** A terminal's hyperlink, whose address would otherwise go with the other escape sequences. */
const HYPERLINK = /\p{Cc}\]8;[^;\p{Cc}]*;(\P{Cc}+)\p{Cc}\\?/gu;

function withoutEscapes(text: string, limit: number): string {
  return stripVTControlCharacters(text.slice(0, limit * 8).replace(HYPERLINK, ' $1 '));
}

function cut(text: string, limit: number): string {
  return text.length > limit ? `${text.slice(0, limit)}...` : text;
}

/** A stranger's text as one bounded line that cannot steer a terminal or forge a line of a log. */
export function printable(text: string, limit = 300): string {
  return cut(
    withoutEscapes(text, limit)
      .replace(/[\p{Cc}\p{Cf}\s]+/gu, ' ')
      .trim(),
    limit,
  );
}

/** The same with its lines and their indentation kept. Show it through `quoteLines`. */
export function printableLines(text: string, limit: number): string {
  const lines = withoutEscapes(text, limit)
    .split(/\r\n|[\n\r\u2028\u2029]/)
    .map((line) => line.replace(/[\p{Cc}\p{Cf}]/gu, ' ').trimEnd());
  return cut(lines.join('\n').replace(/^\n+/, '').trimEnd(), limit);
}

/** Marks each line as a stranger's. Terraform does not wrap an indented line, so a link stays whole. */
export function quoteLines(text: string): string {
  return text.replace(/^/gm, '  | ');
}

// Control characters start terminal escapes, and the bidirectional ones reorder what is shown.
const CONTROLS = /(?![\n\t])[\p{Cc}\p{Bidi_Control}]/gu;

/** For output that must be whole. Spells such characters out as JSON does, so that JSON stays JSON. */
export function escapeControls(text: string): string {
  return text
    .replaceAll('\r\n', '\n')
    .replace(CONTROLS, (char) => `\\u${char.charCodeAt(0).toString(16).padStart(4, '0')}`);
}
