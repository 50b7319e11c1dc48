import { isSea } from 'node:sea';

/**
 * Returns whether they were set. V8's flags differ between versions, and only the native executable knows its own.
 * Code that is loaded afterwards does not use its code cache, which is why they are not on the command line.
 */
export function setV8Flags(flags: readonly string[]): boolean {
  if (!isSea()) return false;
  for (const flag of flags) process.getBuiltinModule('node:v8').setFlagsFromString(flag);
  return true;
}
