import { parseJson } from '../../system/json.ts';

/** Parsed input that nobody vouches for. */
export type Fields = Readonly<Partial<Record<string, unknown>>>;

export function fieldsOf(value: unknown): Fields {
  return typeof value === 'object' && value !== null ? (value as Fields) : {};
}

/** Empty unless the text is a JSON object. */
export function objectIn(text: string | Buffer): Fields {
  try {
    return fieldsOf(parseJson(Buffer.from(text)));
  } catch {
    return {};
  }
}

/** Empty unless the value is text. */
export function stringOrEmpty(value: unknown): string {
  return typeof value === 'string' ? value : '';
}
