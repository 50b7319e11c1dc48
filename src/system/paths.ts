import { readFileSync, statSync } from 'node:fs';
import { posix, win32, type PlatformPath } from 'node:path';
import { checkPath } from '../model/checks.ts';
import type { SettingPath } from '../model/problem.ts';
import { given, invalidSetting } from '../model/setting.ts';
import { variable, type Machine } from './machine.ts';

export function pathsOf(machine: Machine): PlatformPath {
  return machine.platform === 'win32' ? win32 : posix;
}

export function isFile(path: string): boolean {
  try {
    return statSync(path).isFile();
  } catch {
    return false;
  }
}

/** Splits off a leading `~` or `~user`. Undefined if that user has no home folder. */
export function splitHome(path: string, machine: Machine): { home: string; rest: string } | undefined {
  const tilde = (machine.platform === 'win32' ? /^~([^/\\]*)/ : /^~([^/]*)/).exec(path);
  if (!tilde) return { home: '', rest: path };
  const [prefix, user = ''] = tilde;
  const home = user === '' || user === machine.username ? machine.home : homeInPasswd(user);
  return home === undefined ? undefined : { home, rest: path.slice(prefix.length) };
}

/** Undefined if the path starts with the `~` of a user who has no home folder. */
export function absolutePath(path: string, machine: Machine): string | undefined {
  const parts = splitHome(path, machine);
  return parts && pathsOf(machine).resolve(machine.cwd, parts.home + parts.rest);
}

export function givenPath(
  value: string | null | undefined,
  setting: SettingPath,
  machine: Machine,
): string | undefined {
  const path = given(value, setting, checkPath);
  if (path === undefined) return undefined;
  const absolute = absolutePath(path, machine);
  if (absolute !== undefined) return absolute;
  const cause = `${String(setting.at(-1))} starts with "~", but that user has no home folder.`;
  throw invalidSetting(setting, cause, 'Set HOME, or give the whole path.');
}

/** Files in `~/.ssh`; none for a user without a home folder. */
export function userSshFiles(machine: Machine, ...names: string[]): string[] {
  const { home } = machine;
  return home === undefined ? [] : names.map((name) => pathsOf(machine).join(home, '.ssh', name));
}

export function systemSshFiles(machine: Machine, ...names: string[]): string[] {
  return names.map((name) => pathsOf(machine).join(machine.systemSshFolder, name));
}

/** Moving this file would make every user's trusted hosts new again, so its place never changes. */
export function ownKnownHostsFile(machine: Machine): string | undefined {
  const paths = pathsOf(machine);
  const stateFolder = [
    variable(machine, 'XDG_STATE_HOME'),
    machine.platform === 'win32' ? variable(machine, 'LOCALAPPDATA') : undefined,
    machine.home && paths.join(machine.home, '.local', 'state'),
  ].find((folder) => folder && paths.isAbsolute(folder));
  return stateFolder && paths.join(stateFolder, 'terraform-provider-jumphost', 'known_hosts');
}

function homeInPasswd(user: string): string | undefined {
  try {
    const entries = readFileSync('/etc/passwd', 'utf8').split('\n');
    return entries.find((entry) => entry.startsWith(`${user}:`))?.split(':')[5];
  } catch {
    return undefined;
  }
}
