// What the clouds' blocks share.
import type { Attributes } from '../../model/schema.ts';

/** A check that lets the empty text pass, since that means "not set". */
export function matching(pattern: RegExp, advice: string): (text: string) => string | undefined {
  return (text) => (text === '' || pattern.test(text) ? undefined : advice);
}

export function matchingEach(
  pattern: RegExp,
  advice: string,
): (texts: readonly string[]) => string | undefined {
  return (texts) => (texts.every((text) => pattern.test(text)) ? undefined : advice);
}

export function namesWithoutSecrets(attributes: Attributes): string[] {
  return Object.entries(attributes).flatMap(([name, { sensitive }]) => (sensitive ? [] : name));
}
