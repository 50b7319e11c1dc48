import { readFileSync, statSync, type Stats } from 'node:fs';
import { LIMITS } from '../../model/limits.ts';
import { errnoOf, JumphostError, messageOf } from '../../model/problem.ts';
import type { Machine } from '../../system/machine.ts';
import { systemSshFiles, userSshFiles } from '../../system/paths.ts';
import { decodeText } from '../../system/text-file.ts';
import { parseLines, WAY_OUT, type Line } from './lines.ts';

export interface ConfigFile {
  readonly lines: readonly Line[];
  readonly bytes: number;
}

/** `named` is `ssh_config_file`. It counts as the user's, as with `ssh -F`. */
export type FileRole = 'named' | 'user' | 'system' | 'included';

const EMPTY: ConfigFile = { lines: [], bytes: 0 };

/** The files of one route. Each is read once, however many hops and Include lines ask for it. */
export class ConfigFiles {
  readonly roots: readonly { readonly path: string; readonly role: FileRole }[];
  readonly #machine: Machine;
  readonly #parsed = new Map<string, ConfigFile>();

  /** `named` is an absolute path, `none`, or undefined for ssh's own files. */
  constructor(named: string | undefined, machine: Machine) {
    this.#machine = machine;
    if (named === undefined) {
      this.roots = [
        ...userSshFiles(machine, 'config').map((path) => ({ path, role: 'user' as const })),
        ...systemSshFiles(machine, 'ssh_config').map((path) => ({ path, role: 'system' as const })),
      ];
    } else {
      this.roots = named === 'none' ? [] : [{ path: named, role: 'named' }];
    }
  }

  read(path: string, role: FileRole): ConfigFile {
    const file = this.#parsed.get(path) ?? this.#load(path, role);
    this.#parsed.set(path, file);
    return file;
  }

  #load(path: string, role: FileRole): ConfigFile {
    let bytes: Buffer;
    try {
      const stats = statSync(path);
      // Reading a pipe or a device could last for ever.
      if (!stats.isFile()) throw Object.assign(new Error('It is not a file.'), { code: 'ENOENT' });
      if (stats.size > LIMITS.sshConfigBytes) throw tooLarge(path);
      bytes = readFileSync(path);
      if (role === 'user' || role === 'included') this.#refuseIfOthersMayWrite(path, stats);
    } catch (error) {
      if (error instanceof JumphostError) throw error;
      const missing = errnoOf(error) === 'ENOENT' || errnoOf(error) === 'ENOTDIR';
      // Like ssh, do without a default file that cannot be read, as when HOME is another user's.
      if (role === 'user' || role === 'system' || (role === 'included' && missing)) return EMPTY;
      throw new JumphostError({
        code: 'ssh-config',
        cause: `Cannot read ${path}: ${messageOf(error)}`,
        remedy: `Check its path and permissions. ${WAY_OUT}`,
        bastionSetting: role === 'named' ? ['ssh_config_file'] : undefined,
      });
    }
    return { lines: parseLines(decodeText(bytes), path), bytes: bytes.length };
  }

  // Whoever can write the file can run commands as this user. A group may, as in Debian's ssh and on OpenShift.
  #refuseIfOthersMayWrite(path: string, { uid: owner, mode }: Stats): void {
    const { uid } = this.#machine;
    if (uid === undefined || ((owner === uid || owner === 0) && (mode & 0o002) === 0)) return;
    throw new JumphostError({
      code: 'ssh-config',
      cause: `${path} belongs to another user or is writable by everyone, and it can name commands to run.`,
      remedy: `Make it yours with chown, and run chmod o-w on it. ${WAY_OUT}`,
    });
  }
}

export function tooLarge(path: string): JumphostError {
  return new JumphostError({
    code: 'limit',
    cause: `With ${path}, ssh_config is larger than ${LIMITS.sshConfigBytes / 2 ** 20} MiB.`,
    remedy: `Include fewer or smaller files. ${WAY_OUT}`,
  });
}
