/** A value that Terraform will only know during the apply. It can stand at any depth. */
export const UNKNOWN: unique symbol = Symbol('unknown');
export type Unknown = typeof UNKNOWN;

export type Value =
  null | Unknown | string | number | boolean | readonly Value[] | { readonly [name: string]: Value };

interface PlainTypes {
  string: string;
  number: number;
  bool: boolean;
  'list of string': readonly string[];
  'map of string': Readonly<Record<string, string>>;
}

export interface NestedType {
  /**
   * A `block` is written without `=`. Terraform refuses an unknown name in it, and drops one from an object.
   * `blocks` is a block that may be repeated, and its value is a list.
   */
  readonly nesting: 'single' | 'list' | 'block' | 'blocks';
  readonly attributes: Attributes;
  readonly strays?: Readonly<Record<string, Stray>>;
}

/** A name that an object does not have, but that people write there. Only the plugin ever sees its value. */
export interface Stray {
  readonly type: Attribute['type'];
  readonly advice: string;
  /** The setting that was meant. Without it, that is the one of the same name in the object around this one. */
  readonly rightName?: string;
  /** Ignoring it changes neither where a tunnel leads nor what it trusts. */
  readonly harmless?: boolean;
}

interface AttributeBase {
  /** Markdown, for the schema and the reference docs. */
  readonly description: string;
  /** `defaulted` is optional, and computed when it is not set. */
  readonly presence: 'required' | 'optional' | 'defaulted' | 'computed';
  readonly sensitive?: boolean;
  /** Terraform and OpenTofu 1.11 and later demand null for it in plans and states. Earlier releases ignore this. */
  readonly writeOnly?: boolean;
  /** Keeps the white space around a string, or around each string of a list, which is otherwise trimmed. */
  readonly verbatim?: boolean;
  /** Mends more of what pasting does to such a string. It runs before `check`, and is harmless to repeat. */
  readonly tidy?: (text: string) => string;
}

type PlainAttribute = {
  [Name in keyof PlainTypes]: AttributeBase & {
    readonly type: Name;
    /** Says what is wrong with a wholly known, non-null value, and how to mend it. */
    readonly check?: (value: PlainTypes[Name]) => string | undefined;
  };
}[keyof PlainTypes];

export type Attribute = PlainAttribute | (AttributeBase & { readonly type: NestedType });
export type Attributes = Readonly<Record<string, Attribute>>;

export function isBlock({ nesting }: NestedType): boolean {
  return nesting === 'block' || nesting === 'blocks';
}

export function holdsList({ nesting }: NestedType): boolean {
  return nesting === 'list' || nesting === 'blocks';
}

/** All that Terraform is told an object may hold. A stray may be a secret under the wrong name. */
export function membersOf({ attributes, strays = {} }: NestedType): Attributes {
  const declared = Object.entries(strays).map(([name, { type }]) => [
    name,
    { type, presence: 'optional', sensitive: true, description: 'Not a setting.' },
  ]);
  return { ...(Object.fromEntries(declared) as Attributes), ...attributes };
}

type ValueOfType<Type> = Type extends keyof PlainTypes
  ? PlainTypes[Type]
  : Type extends { nesting: 'single' | 'block'; attributes: infer Nested extends Attributes }
    ? Known<Nested>
    : Type extends { nesting: 'list' | 'blocks'; attributes: infer Nested extends Attributes }
      ? readonly Known<Nested>[]
      : object;

/** A block's values when none is unknown. */
export type Known<A extends Attributes> = {
  readonly [Name in keyof A]: ValueOfType<A[Name]['type']> | null;
};

type WithUnknowns<T> = Unknown | (T extends object ? { readonly [Key in keyof T]: WithUnknowns<T[Key]> } : T);

/** A block's values while Terraform validates or plans. */
export type Draft<A extends Attributes> = { readonly [Name in keyof A]: WithUnknowns<Known<A>[Name]> };

export function hasUnknown(value: unknown): boolean {
  if (value === UNKNOWN) return true;
  return typeof value === 'object' && value !== null && Object.values(value).some(hasUnknown);
}

export function asKnown<A extends Attributes>(draft: Draft<A>): Known<A> | undefined {
  return hasUnknown(draft) ? undefined : (draft as Known<A>);
}
