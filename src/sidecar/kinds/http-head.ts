// The start of an HTTP/1 message, as a proxy passes it on.

export interface Head {
  readonly firstLine: string;
  readonly fields: readonly string[];
  /** In bytes, with the empty line. */
  readonly length: number;
}

/** Undefined until the empty line has come. */
export function parseHead(text: string): Head | undefined {
  const end = /\r?\n\r?\n/.exec(text);
  if (!end) return undefined;
  const [firstLine = '', ...fields] = text.slice(0, end.index).split(/\r?\n/);
  return { firstLine, fields, length: end.index + end[0].length };
}

/** `name` is in lower case. */
export function valuesOf({ fields }: Head, name: string): string[] {
  const named = fields.filter((field) => field.toLowerCase().startsWith(`${name}:`));
  return named.map((field) => field.slice(name.length + 1).trim());
}

/** Replaces the fields that concern only one connection with `added`. */
export function formatHead(firstLine: string, { fields }: Head, added: readonly string[]): Buffer {
  const kept = fields.filter((field) => !/^(connection|keep-alive|proxy-\w+):/i.test(field));
  return Buffer.from([firstLine, ...kept, ...added, '', ''].join('\r\n'), 'latin1');
}
