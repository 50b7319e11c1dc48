import type { AttributePath, Diagnostic } from './diagnostic.ts';
import {
  hasUnknown,
  holdsList,
  UNKNOWN,
  type Attribute,
  type Attributes,
  type NestedType,
  type Value,
} from '../model/schema.ts';
import type { Values } from './values.ts';

/** Runs each attribute's own rules, at any depth, on what is known so far. */
export function checkValues(
  values: Values,
  attributes: Attributes,
  parent: AttributePath = [],
): Diagnostic[] {
  return Object.entries(attributes).flatMap(([name, attribute]) =>
    checkAttribute(values[name] ?? null, attribute, [...parent, name]),
  );
}

function checkAttribute(value: Value, attribute: Attribute, path: AttributePath): Diagnostic[] {
  if (value === UNKNOWN) return [];
  if (value === null) {
    return attribute.presence === 'required'
      ? [invalid(path, `${nameOf(path)} is required. Give it a value.`)]
      : [];
  }
  const { type } = attribute;
  if (typeof type === 'object' && !holdsList(type)) {
    return checkValues(value as Values, type.attributes, path);
  }

  const nulls = nullElements(value, path);
  if (nulls.length > 0) return nulls;

  if (typeof type === 'object') {
    return (value as readonly Value[]).flatMap((item, index) =>
      item === UNKNOWN ? [] : checkValues(item as Values, type.attributes, [...path, index]),
    );
  }
  if (!('check' in attribute) || hasUnknown(value)) return [];
  // Decoding gave the value the type that this attribute's check takes.
  const complaint = attribute.check?.(value as never);
  return complaint === undefined ? [] : [invalid(path, complaint)];
}

/** A stray is an error where a tunnel would go without what it says, and otherwise a warning. */
export function checkStrays(
  values: Values,
  attributes: Attributes,
  parent: AttributePath = [],
): Diagnostic[] {
  return Object.entries(attributes).flatMap(([name, { type }]) => {
    const value = values[name];
    if (typeof type !== 'object' || typeof value !== 'object' || value === null) return [];
    const objects: [Value, AttributePath][] = Array.isArray(value)
      ? (value as readonly Value[]).map((item, index) => [item, [...parent, name, index]])
      : [[value, [...parent, name]]];
    return objects.flatMap(([object, path]) =>
      typeof object === 'object' && object !== null
        ? [
            ...straysIn(object as Values, values, type, path),
            ...checkStrays(object as Values, type.attributes, path),
          ]
        : [],
    );
  });
}

function straysIn(
  object: Values,
  outer: Values,
  { strays = {} }: NestedType,
  path: AttributePath,
): Diagnostic[] {
  return Object.entries(strays).flatMap(([name, { advice, rightName, harmless }]) => {
    const value = object[name] ?? null;
    // An unknown value may yet turn out null. The call that knows it checks again.
    if (value === null || value === UNKNOWN || value === '' || (Array.isArray(value) && value.length === 0))
      return [];
    const meant = rightName === undefined ? (name === 'via' ? null : outer[name]) : object[rightName];
    const isIdle = harmless === true || (meant ?? null) !== null;
    const finding = invalid([...path, name], `${nameOf([...path, name])} would be ignored. ${advice}`);
    return [{ ...finding, severity: isIdle ? 'warning' : 'error' } as const];
  });
}

function nullElements(value: NonNullable<Value>, path: AttributePath): Diagnostic[] {
  if (typeof value !== 'object') return [];
  return Object.entries(value)
    .filter(([, element]) => element === null)
    .map(([key]) => {
      const element = `${nameOf(path)}[${Array.isArray(value) ? key : JSON.stringify(key)}]`;
      return invalid(path, `${element} is null. Give the element a value, or leave it out.`);
    });
}

function nameOf(path: AttributePath): string {
  return path
    .map((step) => (typeof step === 'number' ? `[${step}]` : `.${step}`))
    .join('')
    .slice(1);
}

function invalid(path: AttributePath, detail: string): Diagnostic {
  return { severity: 'error', summary: 'Invalid setting', detail, path };
}
