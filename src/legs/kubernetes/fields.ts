import { jsonOf, type Mapping, Misshapen, type YamlNode } from './yaml.ts';

// YAML 1.1's words, which kubectl accepts.
const TRUE = /^(true|yes|y|on)$/i;
const FALSE = /^(false|no|n|off)$/i;

/** A YAML mapping. A field that is null or empty counts as absent. */
export class YamlFields {
  readonly #values: Mapping;
  readonly #path: string;

  constructor(node?: YamlNode, path = '') {
    if (present(node) && !(node instanceof Map)) {
      throw new Misshapen(path === '' ? 'it is not a YAML mapping' : `\`${path}\` is not a mapping`);
    }
    this.#values = node instanceof Map ? node : new Map<string, YamlNode>();
    this.#path = path;
  }

  get names(): string[] {
    return [...this.#values.keys()];
  }

  /** With its numbers and booleans as such. */
  json(name: string): unknown {
    const node = this.#values.get(name);
    return node && jsonOf(node);
  }

  text(name: string): string | undefined {
    const node = present(this.#values.get(name));
    if (node && !('text' in node)) throw this.#isNot('text', name);
    return node?.text;
  }

  flag(name: string): boolean {
    const text = this.text(name) ?? 'false';
    if (!TRUE.test(text) && !FALSE.test(text)) throw this.#isNot('true or false', name);
    return TRUE.test(text);
  }

  /** Go also takes bytes as a list of numbers, which some tools write. */
  base64(name: string): string | undefined {
    if (Array.isArray(this.#values.get(name))) {
      const bytes = this.texts(name).map(Number);
      if (!bytes.every(Number.isInteger)) throw this.#isNot('base64', name);
      return bytes.length === 0 ? undefined : Buffer.from(bytes).toString();
    }
    const text = this.text(name)?.replace(/\s/g, '') ?? '';
    if (!/^[A-Za-z0-9+/]*={0,2}$/.test(text)) throw this.#isNot('base64', name);
    return text === '' ? undefined : Buffer.from(text, 'base64').toString();
  }

  texts(name: string): string[] {
    return this.#list(name).map((item) => {
      if (!('text' in item)) throw this.#isNot('a list of text', name);
      return item.value === null ? '' : item.text;
    });
  }

  mapping(name: string): YamlFields | undefined {
    const node = present(this.#values.get(name));
    return node && new YamlFields(node, this.#pathOf(name));
  }

  mappings(name: string): YamlFields[] {
    return this.#list(name).map((item, index) => new YamlFields(item, `${this.#pathOf(name)}[${index}]`));
  }

  #list(name: string): YamlNode[] {
    const node = present(this.#values.get(name)) ?? [];
    if (!Array.isArray(node)) throw this.#isNot('a list', name);
    return node;
  }

  #pathOf(name: string): string {
    return this.#path === '' ? name : `${this.#path}.${name}`;
  }

  #isNot(what: string, name: string): Misshapen {
    return new Misshapen(`\`${this.#pathOf(name)}\` is not ${what}`);
  }
}

function present(node: YamlNode | undefined): YamlNode | undefined {
  return node && 'text' in node && (node.value === null || node.text === '') ? undefined : node;
}
