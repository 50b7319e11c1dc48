import { decode, encode, ExtData, type ExtensionCodecType } from '@msgpack/msgpack';
import {
  holdsList,
  membersOf,
  UNKNOWN,
  type Attribute,
  type Attributes,
  type Value,
} from '../model/schema.ts';

/** One block's attributes by name. */
export type Values = Readonly<Record<string, Value>>;

/** Terraform sends MessagePack, and JSON for stored state. */
export interface Encoded {
  readonly msgpack?: Uint8Array | null;
  readonly json?: Uint8Array | null;
}

const WIRE_UNKNOWN = new ExtData(0, Uint8Array.of(0));

// Every extension is an unknown; the contents only refine it, as in "not null".
const unknownAsExtension: ExtensionCodecType<undefined> = {
  tryToEncode: (value) => (value === UNKNOWN ? WIRE_UNKNOWN : null),
  decode: () => UNKNOWN,
};

/** Null stands for a resource that does not exist. Missing attributes become null, and strange ones are dropped. */
export function decodeValues(encoded: Encoded | null | undefined, attributes: Attributes): Values | null {
  const parsed = parse(encoded);
  if (parsed === null) return null;
  // A block that is unknown as a whole is one whose every attribute is.
  if (parsed === UNKNOWN) return mapValues(attributes, () => UNKNOWN);
  return conformObject(parsed, attributes, []);
}

export function encodeValues(values: object | null, attributes: Attributes): Encoded {
  const complete = values && conformObject(values, attributes, []);
  return { msgpack: encode(complete, { extensionCodec: unknownAsExtension }) };
}

function parse(encoded: Encoded | null | undefined): unknown {
  // Strings stay bytes here: the library would drop a byte order mark, and Terraform wants its text back unchanged.
  if (encoded?.msgpack?.length) {
    return decode(encoded.msgpack, { extensionCodec: unknownAsExtension, rawStrings: true });
  }
  if (!encoded?.json?.length) return null;
  try {
    return JSON.parse(decodeUtf8(encoded.json));
  } catch {
    // The parser's own message quotes the text, which may hold a secret.
    throw new Error('Terraform sent a value that is not JSON.');
  }
}

type ValuePath = readonly (string | number)[];

function conform(raw: unknown, type: Attribute['type'], place: ValuePath): Value {
  if (raw === UNKNOWN) return UNKNOWN;
  // Repeated blocks are never null. A state from when only one was allowed has null, or that one.
  if (typeof type === 'object' && type.nesting === 'blocks' && !Array.isArray(raw))
    return conform(raw ? [raw] : [], type, place);
  if (raw === null || raw === undefined) return null;
  const value = raw instanceof Uint8Array ? decodeUtf8(raw) : raw;
  switch (type) {
    case 'string':
      return typeof value === 'string' ? value : mismatch(place, 'a string');
    case 'bool':
      return typeof value === 'boolean' ? value : mismatch(place, 'a bool');
    case 'number':
      return conformNumber(value, place);
    case 'list of string':
      return conformList(value, 'string', place);
    case 'map of string':
      return mapValues(asRecord(value, place), (item, key) => conform(item, 'string', [...place, key]));
    default:
      return !holdsList(type)
        ? conformObject(value, membersOf(type), place)
        : conformList(value, { ...type, nesting: 'single' }, place);
  }
}

function conformNumber(value: unknown, place: ValuePath): number {
  // A number that no float holds exactly, such as 0.1, arrives as decimal text.
  const number = typeof value === 'string' && value.trim() !== '' ? Number(value) : value;
  return typeof number === 'number' && !Number.isNaN(number) ? number : mismatch(place, 'a number');
}

function conformList(value: unknown, itemType: Attribute['type'], place: ValuePath): Value {
  if (!Array.isArray(value)) return mismatch(place, 'a list');
  return value.map((item, index) => conform(item, itemType, [...place, index]));
}

function conformObject(value: unknown, attributes: Attributes, place: ValuePath): Values {
  const record = asRecord(value, place);
  return mapValues(attributes, ({ type }, name) => conform(record[name], type, [...place, name]));
}

function asRecord(value: unknown, place: ValuePath): Readonly<Record<string, unknown>> {
  const isRecord = typeof value === 'object' && !Array.isArray(value) && !(value instanceof Uint8Array);
  return isRecord ? (value as Record<string, unknown>) : mismatch(place, 'an object');
}

function mismatch(place: ValuePath, expected: string): never {
  throw new Error(`The value of ${place.join('.') || 'the block'} is not ${expected}.`);
}

export function decodeUtf8(bytes: Uint8Array): string {
  return Buffer.from(bytes.buffer, bytes.byteOffset, bytes.byteLength).toString();
}

export function mapValues<From, To>(
  record: Readonly<Record<string, From>>,
  convert: (value: From, key: string) => To,
): Record<string, To> {
  return Object.fromEntries(Object.entries(record).map(([key, value]) => [key, convert(value, key)]));
}
