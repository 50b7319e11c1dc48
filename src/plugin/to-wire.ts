import type { AttributePath, Diagnostic } from './diagnostic.ts';
import { tfplugin6 as wire } from './generated/messages.cjs';
import type { Block } from './provider.ts';
import { type Attribute, type Attributes, holdsList, isBlock, membersOf } from '../model/schema.ts';

/** Adding an attribute needs no new version: one that a state lacks is read as null. */
export const SCHEMA_VERSION = 0;

const TYPE_CONSTRAINTS = {
  string: 'string',
  number: 'number',
  bool: 'bool',
  'list of string': ['list', 'string'],
  'map of string': ['map', 'string'],
} as const;

/** Most blocks share their attributes, and encoding them anew for each would slow every command. */
const encoded = new WeakMap<Attribute, { readonly name: string; readonly bytes: Uint8Array }>();

export function schemaToWire({ description, attributes }: Block<Attributes>): wire.ISchema {
  return { version: SCHEMA_VERSION, block: blockToWire(description, attributes) };
}

function blockToWire(description: string, members: Attributes): wire.IBlock {
  const attributes: Record<string, Attribute> = {};
  const blockTypes: wire.INestedBlock[] = [];
  for (const [name, member] of Object.entries(members)) {
    const { type } = member;
    if (typeof type === 'string' || !isBlock(type)) attributes[name] = member;
    else {
      const block = blockToWire(member.description, type.attributes);
      const { SINGLE, LIST } = wire.NestedBlock.Nesting;
      blockTypes.push({ typeName: name, nesting: holdsList(type) ? LIST : SINGLE, block });
    }
  }
  return {
    description,
    descriptionKind: wire.StringKind.MARKDOWN,
    attributes: attributesToWire(attributes),
    blockTypes,
  };
}

function attributesToWire(attributes: Attributes): Uint8Array[] {
  return Object.entries(attributes).map(([name, attribute]) => {
    let known = encoded.get(attribute);
    if (known?.name !== name)
      encoded.set(attribute, (known = { name, bytes: encodeAttribute(name, attribute) }));
    return known.bytes;
  });
}

function encodeAttribute(name: string, attribute: Attribute): Uint8Array {
  const { type, description, presence, sensitive, writeOnly } = attribute;
  return wire.Attribute.encode({
    name,
    description,
    descriptionKind: wire.StringKind.MARKDOWN,
    required: presence === 'required',
    optional: presence === 'optional' || presence === 'defaulted',
    computed: presence === 'computed' || presence === 'defaulted',
    sensitive,
    writeOnly,
    ...typeToWire(type),
  }).finish();
}

function typeToWire(type: Attribute['type']): wire.IAttribute {
  if (typeof type === 'string') return { type: Buffer.from(JSON.stringify(TYPE_CONSTRAINTS[type])) };
  const { SINGLE, LIST } = wire.NestedType.Nesting;
  const nesting = type.nesting === 'single' ? SINGLE : LIST;
  return { nestedType: { nesting, attributes: attributesToWire(membersOf(type)) } };
}

export function diagnosticToWire({ severity, summary, detail, path }: Diagnostic): wire.IDiagnostic {
  const { ERROR, WARNING } = wire.Diagnostic.Severity;
  const attribute = path?.length ? pathToWire(path) : null;
  return { severity: severity === 'error' ? ERROR : WARNING, summary, detail, attribute };
}

export function pathToWire(path: AttributePath): wire.IAttributePath {
  return {
    steps: path.map((step) => (typeof step === 'number' ? { elementKeyInt: step } : { attributeName: step })),
  };
}
