import { systemProgram } from '../../scripts/tools/programs.ts';
import type { Command } from './child.ts';

export const IS_ROOT = process.getuid?.() === 0;

export interface PrivateSystem {
  /** System paths, each with the file or folder that stands in for it. */
  replace: Record<string, string>;
  /** Folders to make. The rest of their top folder, such as /run, is hidden. */
  create?: string[];
}

const quote = (text: string): string => `'${text.replaceAll("'", `'\\''`)}'`;

/** Wraps a command to see changed system files, in a mount namespace that nothing else sees. It keeps its PID. */
export function inPrivateSystem({ replace, create = [] }: PrivateSystem, command: Command): Command {
  const script = [
    ...create.map(
      (path) => `mount -t tmpfs -o mode=755 none /${path.split('/')[1]} && mkdir -m 755 ${quote(path)}`,
    ),
    ...Object.entries(replace).map(([path, standIn]) => `mount --bind ${quote(standIn)} ${quote(path)}`),
    'exec "$@"',
  ].join(' && ');
  const privileges = IS_ROOT ? [] : ['--map-current-user', '--keep-caps'];
  return [systemProgram('unshare'), ...privileges, '--mount', '/bin/sh', '-c', script, 'sh', ...command];
}

/** Wraps a command to run as another user. For anyone but root, that takes subordinate UIDs and `newuidmap`. */
export function asAnotherUser(command: Command): Command {
  const becomeOther: Command = [
    systemProgram('setpriv'),
    '--reuid=1',
    '--regid=1',
    '--clear-groups',
    ...command,
  ];
  return IS_ROOT ? becomeOther : [systemProgram('unshare'), '--map-auto', '--map-root-user', ...becomeOther];
}
