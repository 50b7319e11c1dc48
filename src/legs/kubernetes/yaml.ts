// Reads YAML as kubectl's library does. js-yaml parses it, with a patch for the syntax that only that library takes.
// Merges, repeated keys and the types of scalars are settled here, since no standard settles them that way.
import {
  type Event,
  EVENT_ID,
  getScalarValue,
  parseEvents,
  SCALAR_STYLE,
  type ScalarEvent,
  YAMLException,
} from 'js-yaml';
import { LIMITS } from '../../model/limits.ts';
import { printable } from '../../system/printable.ts';

/** Its message completes "cannot be read: ...", and quotes no value. */
export class Misshapen extends Error {}

/** `text` is as it was written, so that a name such as 0123 or a token such as 1e5 is not changed. */
export interface Scalar {
  readonly text: string;
  readonly value: string | number | boolean | null;
}

export type Mapping = Map<string, YamlNode>;
export type YamlNode = Scalar | YamlNode[] | Mapping;

interface Size {
  nodes: number;
  characters: number;
}

const NULL = /^(~|null|Null|NULL|)$/;
const TRUE = /^(y|Y|yes|Yes|YES|true|True|TRUE|on|On|ON)$/;
const FALSE = /^(n|N|no|No|NO|false|False|FALSE|off|Off|OFF)$/;
const INTEGER = /^([-+]?)(0x[\da-f]+|0b[01]+|0o[0-7]+|0[0-7]*)$/i;
const DECIMAL = /^[-+]?(\.\d+|\d+(\.\d*)?)(e[-+]?\d+)?$/i;
const MOST_DEPTH = 100;
const TOO_LARGE = `with its aliases written out, it is over the limit of ${LIMITS.kubeconfigValues} values or ${LIMITS.kubeconfigBytes / 2 ** 20} MiB`;

/** Gives the first document. Throws `Misshapen`. */
export function readYaml(text: string): YamlNode | undefined {
  // kubectl ends a line at each of these three, and so may find a setting where an editor shows a comment.
  const parts = text.split('\u0085', LIMITS.kubeconfigValues + 1);
  if (parts.length > LIMITS.kubeconfigValues) throw new Misshapen(TOO_LARGE);
  const source = parts.join('\n');
  try {
    const separator = source.search(/[\u2028\u2029]/);
    if (separator !== -1) YAMLException.throwAt(source, separator, 'it has a Unicode line separator');
    const options = { maxDepth: MOST_DEPTH, maxNodes: LIMITS.kubeconfigValues };
    const events = parseEvents(source, options);
    return events.length === 0 ? undefined : new Builder(source, events).node();
  } catch (error) {
    if (!(error instanceof YAMLException)) throw error;
    // The library's reason may quote a value, which may be a token.
    const reason = printable(error.reason.replace(/\s*["!:].*/s, ''));
    throw new Misshapen(`it is not YAML${error.mark ? ` at line ${error.mark.line + 1}` : ''} (${reason})`);
  }
}

export function jsonOf(node: YamlNode): unknown {
  if (node instanceof Map) return Object.fromEntries([...node].map(([key, value]) => [key, jsonOf(value)]));
  return Array.isArray(node) ? node.map(jsonOf) : node.value;
}

class Builder {
  readonly #source: string;
  readonly #events: readonly Event[];
  readonly #anchors = new Map<string, Size & { node: YamlNode; depth: number }>();
  /** Of all that was read, with each alias counted as what it stands for. */
  readonly #size: Size = { nodes: 0, characters: 0 };
  /** The first event only opens the document. */
  #next = 1;
  #deepest = 0;

  constructor(source: string, events: readonly Event[]) {
    this.#source = source;
    this.#events = events;
  }

  node(depth = 0): YamlNode {
    const event = this.#events[this.#next++];
    if (!event || !('anchorStart' in event)) throw new Error('A YAML node is missing.');
    const anchor = event.anchorStart < 0 ? undefined : this.#source.slice(event.anchorStart, event.anchorEnd);
    if (event.type === EVENT_ID.ALIAS) {
      const known = this.#anchors.get(anchor ?? '');
      if (!known) YAMLException.throwAt(this.#source, event.anchorStart, 'an alias has no anchor before it');
      this.#count(known, depth + known.depth);
      return known.node;
    }
    const [{ nodes, characters }, deepest] = [this.#size, this.#deepest];
    this.#deepest = 0;
    if (anchor !== undefined) this.#anchors.delete(anchor);
    const isScalar = event.type === EVENT_ID.SCALAR;
    this.#count({ nodes: 1, characters: isScalar ? event.valueEnd - event.valueStart : 0 }, depth);
    const node = isScalar ? this.#scalar(event) : this.#collection(event, depth + 1);
    if (anchor !== undefined && !this.#anchors.has(anchor)) {
      const size = { nodes: this.#size.nodes - nodes, characters: this.#size.characters - characters };
      this.#anchors.set(anchor, { node, depth: this.#deepest - depth, ...size });
    }
    this.#deepest = Math.max(this.#deepest, deepest);
    return node;
  }

  #count({ nodes, characters }: Size, depth: number): void {
    this.#size.nodes += nodes;
    this.#size.characters += characters;
    this.#deepest = Math.max(this.#deepest, depth);
    if (depth > MOST_DEPTH) throw new Misshapen(`its aliases nest deeper than ${MOST_DEPTH} levels`);
    if (this.#size.nodes > LIMITS.kubeconfigValues || this.#size.characters > LIMITS.kubeconfigBytes) {
      throw new Misshapen(TOO_LARGE);
    }
  }

  #collection({ type }: Event, depth: number): YamlNode {
    const items: YamlNode[] = [];
    const mapping: Mapping = new Map();
    for (let event; (event = this.#events[this.#next]) && event.type !== EVENT_ID.POP;) {
      const item = this.node(depth);
      if (type === EVENT_ID.SEQUENCE) items.push(item);
      else this.#add(mapping, item, this.node(depth), event);
    }
    this.#next++;
    return type === EVENT_ID.SEQUENCE ? items : mapping;
  }

  /** What comes later wins, a merge too. Within one merge, the first mapping wins. */
  #add(mapping: Mapping, key: YamlNode, value: YamlNode, keyEvent: Event): void {
    if (!('text' in key)) throw new Misshapen('one of its keys is a list or a mapping');
    const isMerge =
      key.text === '<<' && keyEvent.type === EVENT_ID.SCALAR && ['', 'merge'].includes(this.#tagOf(keyEvent));
    if (!isMerge) {
      mapping.set(String(key.value), value);
      return;
    }
    for (const merged of Array.isArray(value) ? value.toReversed() : [value]) {
      if (!(merged instanceof Map)) {
        YAMLException.throwAt(this.#source, keyEvent.valueStart, 'only mappings can be merged');
      }
      for (const [name, item] of merged) mapping.set(name, item);
    }
  }

  /** Without its `!!`. Empty for a scalar whose text decides its type. */
  #tagOf({ tagStart, tagEnd, style }: ScalarEvent): string {
    if (tagStart < 0) return style === SCALAR_STYLE.PLAIN ? '' : 'str';
    return this.#source.slice(tagStart, tagEnd).replace(/^!!|^!<tag:yaml.org,2002:(.*)>$/, '$1');
  }

  #scalar(event: ScalarEvent): Scalar {
    if (event.valueEnd - event.valueStart > LIMITS.kubeconfigValueChars) {
      throw new Misshapen(
        `one of its values is over the limit of ${LIMITS.kubeconfigValueChars / 2 ** 20} MiB`,
      );
    }
    const tag = this.#tagOf(event);
    // The copy also frees the library's pieces, which take some 60 bytes for each line or escape.
    const text = Buffer.from(
      getScalarValue(this.#source, event),
      tag === 'binary' ? 'base64' : 'utf8',
    ).toString();
    return { text, value: ['', 'null', 'bool', 'int', 'float'].includes(tag) ? typed(text) : text };
  }
}

function typed(text: string): Scalar['value'] {
  if (NULL.test(text)) return null;
  if (TRUE.test(text) || FALSE.test(text)) return TRUE.test(text);
  const digits = /^[-+\d]/.test(text) ? text.replaceAll('_', '') : text;
  const [, sign, integer] = INTEGER.exec(digits) ?? [];
  if (integer !== undefined) return (sign === '-' ? -1 : 1) * Number(integer.replace(/^0(?=\d)/, '0o'));
  return DECIMAL.test(digits) && Number.isFinite(Number(digits)) ? Number(digits) : text;
}
