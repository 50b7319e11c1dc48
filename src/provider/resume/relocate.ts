// `pathexpand` and `abspath` put one person's folders into a state or a plan. Whoever uses it next has their own.
import { existsSync } from 'node:fs';
import { mapValues } from '../../plugin/values.ts';
import type { Machine } from '../../system/machine.ts';

/** The folders of the run that wrote some values. */
export type RecordedFolders = Pick<Machine, 'home' | 'cwd'>;

/** What follows the folder in the path. Undefined if the path is not within it. */
function restOf(path: string, folder: string | undefined): string | undefined {
  // On Windows, `abspath` gives forward slashes and `pathexpand` does not.
  const forward = (text: string): string => text.replaceAll('\\', '/');
  return folder && forward(path).startsWith(`${forward(folder)}/`) ? path.slice(folder.length) : undefined;
}

function mapTexts<Value>(value: Value, convert: (text: string) => string): Value {
  if (typeof value === 'string') return convert(value) as Value;
  if (Array.isArray(value)) return value.map((item: unknown) => mapTexts(item, convert)) as Value;
  if (typeof value !== 'object' || value === null) return value;
  return mapValues(value as Record<string, unknown>, (member) => mapTexts(member, convert)) as Value;
}

/** Undefined if no setting is a path within the working folder or HOME, so that most states name neither. */
export function originOf(settings: object, { home, cwd }: RecordedFolders): RecordedFolders | undefined {
  const texts: string[] = [];
  mapTexts(settings, (text) => String(texts.push(text)));
  return texts.some((text) => (restOf(text, cwd) ?? restOf(text, home)) !== undefined)
    ? { home, cwd }
    : undefined;
}

/**
 * Moves each path from one run's folders to another's. A command may be given a state from outside its root module, so a
 * path moves to the working folder only if `isThere` finds it.
 */
export function relocated<Value>(
  value: Value,
  from: RecordedFolders | undefined,
  to: RecordedFolders,
  isThere: (path: string) => boolean = existsSync,
): Value {
  if (!from) return value;
  return mapTexts(value, (text) => {
    const [inFolder, inHome] = [restOf(text, from.cwd), restOf(text, from.home)];
    if (inFolder !== undefined && (from.cwd === to.cwd || isThere(to.cwd + inFolder)))
      return to.cwd + inFolder;
    return inHome !== undefined && to.home !== undefined ? to.home + inHome : text;
  });
}
