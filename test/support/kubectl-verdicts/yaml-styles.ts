// Writes one value as YAML in any of the ways that tools and people do.
import type { Dice } from './dice.ts';

/** Text that is written as it is, such as `yes` or `!!bool false`. */
export class Verbatim {
  readonly text: string;

  constructor(text: string) {
    this.text = text;
  }
}

/** A mapping in which a key may come twice. */
export class Pairs {
  readonly entries: readonly (readonly [string, unknown])[];

  constructor(entries: Pairs['entries']) {
    this.entries = entries;
  }
}

const PLAIN = /^(?!(?:y|n|yes|no|on|off|true|false|null)$)[a-z/][\w./+=@-]*(?::[\w/][\w./-]*)*$/i;

export class YamlWriter {
  readonly #random: Dice;
  /** How often it leaves the usual style. */
  readonly #oddness: number;
  readonly #anchors = new Map<unknown, string>();

  constructor(random: Dice, oddness: number) {
    this.#random = random;
    this.#oddness = oddness;
  }

  document(value: object): string {
    return `${this.#block(value, '').replace(/^\n/, '')}\n`;
  }

  #isOdd(): boolean {
    return this.#random.chance(this.#oddness);
  }

  /** What follows a key's colon or an item's dash, which stands at `indent`. */
  #node(value: unknown, indent: string, place: 'value' | 'item'): string {
    const known = this.#anchors.get(value);
    if (known !== undefined) return ` *${known}`;
    const anchor = this.#isOdd() && value !== '' ? `a${this.#random.below(1e6)}` : undefined;
    const text = this.#content(value, indent, place === 'item' && anchor === undefined ? 'compact' : place);
    if (anchor === undefined) return text;
    this.#anchors.set(value, anchor);
    return ` &${anchor}${text}`;
  }

  #content(value: unknown, indent: string, place: 'value' | 'item' | 'compact'): string {
    if (!isCollection(value)) return this.#blockScalar(value, `${indent}  `) + this.#comment();
    if (entriesOf(value).length === 0 || this.#isOdd())
      return ` ${this.#flow(value, indent)}${this.#comment()}`;
    if (place === 'compact') return ` ${this.#block(value, `${indent}  `).trimStart()}`;
    const steps = Array.isArray(value) && place === 'value' ? ['', '  '] : ['  ', '  ', '    ', ' '];
    return this.#comment() + this.#block(value, indent + this.#random.pick(steps));
  }

  #block(value: object, indent: string): string {
    const lines = entriesOf(value).map(([key, item]) =>
      Array.isArray(value)
        ? `-${this.#node(item, indent, 'item')}`
        : `${this.#key(key)}:${this.#node(item, indent, 'value')}`,
    );
    return lines.map((line) => `\n${indent}${line}`).join('');
  }

  #key(key: string): string {
    return key === '<<' ? key : this.#scalar(key) + (this.#isOdd() ? ' ' : '');
  }

  #comment(): string {
    return this.#isOdd() ? this.#random.pick([' # token: no', '  ', '\t# "', '\n', '\n# - name: x']) : '';
  }

  #flow(value: unknown, indent: string): string {
    if (!isCollection(value)) return this.#scalar(value);
    const gap = (): string =>
      this.#random.pick(['', ' ', `\n${indent}  `, `\n${indent}`, '\n', ' # note\n ']);
    const inner = gap();
    const items = entriesOf(value).map(([key, item]) =>
      Array.isArray(value) ? this.#flow(item, indent) : `${this.#key(key)}: ${this.#flow(item, indent)}`,
    );
    const body = inner + items.join(`,${inner}`) + (items.length > 0 && this.#isOdd() ? ',' : '') + gap();
    return Array.isArray(value) ? `[${body}]` : `{${body}}`;
  }

  #blockScalar(value: unknown, indent: string): string {
    if (typeof value !== 'string' || !/^\S(.*\S)?$/.test(value) || !this.#isOdd()) {
      return this.#random.pick([' ', ' ', ' ', this.#isOdd() ? '\t' : '  ']) + this.#scalar(value);
    }
    const [head, tail] = [value.slice(0, 5), value.slice(5)].map((part) => JSON.stringify(part).slice(1, -1));
    return this.#random.pick([
      ` |-\n${indent}${value}\n`,
      ` >-\n${indent}${value}\n`,
      `\n${indent}${this.#scalar(value)}`,
      ` !!str ${this.#scalar(value)}`,
      ` !!binary ${Buffer.from(value).toString('base64')}`,
      ` "${head}\\\n${this.#random.pick([indent, ''])}${tail?.replace(/^ /, '\\ ')}"`,
    ]);
  }

  #scalar(value: unknown): string {
    if (value instanceof Verbatim) return value.text;
    if (typeof value !== 'string') return JSON.stringify(value);
    if (PLAIN.test(value) && !this.#isOdd()) return value;
    const isSingle = !value.includes('\n') && this.#random.chance(0.5);
    return isSingle ? `'${value.replaceAll("'", "''")}'` : JSON.stringify(value);
  }
}

function isCollection(value: unknown): value is object {
  return typeof value === 'object' && value !== null && !(value instanceof Verbatim);
}

function entriesOf(value: object): Pairs['entries'] {
  return (value instanceof Pairs ? value.entries : Object.entries(value)).filter(
    ([, one]) => one !== undefined,
  );
}

/** As an editor, a shell or `cat` leaves a file. */
export function saved(text: string, random: Dice): string | Buffer {
  const ways: (() => string | Buffer)[] = [
    () => text.replaceAll('\n', '\r\n'),
    () => text.replaceAll('\n', '\r'),
    () => `\uFEFF${text}`,
    () => Buffer.from(`\uFEFF${text.replaceAll('\n', '\r\n')}`, 'utf16le'),
    () => text.trimEnd(),
    () => `---\n${text}...\n`,
    () => `%YAML 1.1\n# Ours\n--- # first\n${text}`,
    () => `${text}---\ncurrent-context: other\n`,
    () => `${text}---\nnot: [yaml: at "all\n`,
    () => `${text}\ncurrent-context: other\n`,
    () => `\uFEFF${text}\uFEFFcurrent-context: other\n`,
    () => `${text}# a note\u0085current-context: other\n`,
    () => text.replace(/^(?=.)/gm, '  '),
    () => text.replace(/" #/g, '"#'),
    // No slip of the hand changes a server's address, so that nothing is ever sent elsewhere.
    () => {
      const lines = text.split('\n');
      const at = random.below(lines.length);
      const line = lines[at] ?? '';
      const slips = [` ${line}`, line.replace(/^ /, ''), `\t${line}`, `${line}\u00a0`, `#${line}`, ''];
      const isAddress = /http|127\.|\\$/.test(line + (lines[at - 1] ?? ''));
      return lines.with(at, isAddress ? line : random.pick([...slips, `${line}\n${line}`])).join('\n');
    },
  ];
  return random.chance(0.5) ? text : random.pick(ways)();
}
