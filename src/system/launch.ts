import type { SpawnOptionsWithoutStdio } from 'node:child_process';
import { win32 } from 'node:path';
import type { Command } from '../model/route.ts';
import { isFile } from './paths.ts';

/** The arguments of `spawn`. */
export interface Launch {
  readonly file: string;
  readonly args: readonly string[];
  readonly options: Pick<SpawnOptionsWithoutStdio, 'env' | 'cwd' | 'windowsVerbatimArguments'>;
}

export interface LaunchSystem {
  readonly platform: NodeJS.Platform;
  isFile(path: string): boolean;
}

/** The `code` of the error for an argument that no batch file can be given. */
export const LINE_BREAK = 'ELINEBREAK';

const BATCH_FILE = /\.(bat|cmd)[. ]*$/i;
const RUNNABLE = /\.(bat|cmd|com|exe)$/i;
const LINE_VARIABLE = 'JUMPHOST_BATCH_LINE';

const THIS_SYSTEM: LaunchSystem = { platform: process.platform, isFile };

/** How to start one of the user's programs. On Windows that may be a batch file, as `gcloud` and `az` are. */
export function launchOf(
  {
    argv: [program = '', ...args],
    env,
    cwd,
    isVerbatim,
  }: Pick<Command, 'argv' | 'env' | 'cwd' | 'isVerbatim'>,
  system: LaunchSystem = THIS_SYSTEM,
): Launch {
  const variable = (name: string): string | undefined =>
    Object.entries(env).find(([key]) => key.toUpperCase() === name)?.[1];
  const found = system.platform === 'win32' ? findOnWindows(program, cwd, variable, system) : undefined;
  if (found === undefined || !BATCH_FILE.test(found))
    return { file: program, args, options: { env, cwd, windowsVerbatimArguments: isVerbatim } };

  // cmd.exe expands %NAME% even within quotes, but not in what a variable expanded to. So the line goes in one.
  const line = [`"${found}"`, ...args.map(quoteForBatchFile)].join(' ');
  return {
    file: win32.join(variable('SYSTEMROOT') ?? 'C:\\Windows', 'System32', 'cmd.exe'),
    args: ['/d', '/e:on', '/v:off', '/s', '/c', `"%${LINE_VARIABLE}%"`],
    options: { env: { ...env, [LINE_VARIABLE]: line }, cwd, windowsVerbatimArguments: true },
  };
}

/** Searches as a shell does, but never takes a bare name from the working folder, which a module may have filled. */
function findOnWindows(
  program: string,
  cwd: string,
  variable: (name: string) => string | undefined,
  system: LaunchSystem,
): string | undefined {
  const extensions = (variable('PATHEXT') ?? '.COM;.EXE;.BAT;.CMD')
    .split(';')
    .filter((one) => RUNNABLE.test(one));
  const names = RUNNABLE.test(program) ? [program] : extensions.map((extension) => program + extension);
  const onPath = (variable('PATH') ?? '').replaceAll('"', '').split(';');
  const folders = /[\\/:]/.test(program) ? [cwd] : onPath.filter((folder) => win32.isAbsolute(folder));
  return folders
    .flatMap((folder) => names.map((name) => win32.resolve(folder, name)))
    .find((path) => system.isFile(path));
}

/** Keeps an argument as text both for cmd.exe and for the program to which the batch file passes it on. */
function quoteForBatchFile(argument: string): string {
  if (/[\r\n]/.test(argument)) {
    throw Object.assign(new Error('A batch file cannot take an argument with a line break.'), {
      code: LINE_BREAK,
    });
  }
  if (/^[\w./:@+-]+$/.test(argument)) return argument;
  // A doubled quote stays within quotes for cmd.exe, which knows no \". Backslashes are special only before a quote.
  return `"${argument.replace(/(\\+)(?="|$)/g, '$1$1').replaceAll('"', '""')}"`;
}
