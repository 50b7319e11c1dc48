import type { SettingPath } from '../../model/problem.ts';
import { type Machine, variable } from '../../system/machine.ts';
import { givenPath } from '../../system/paths.ts';

/** Replaces `$NAME` and `${NAME}`. One that is not set stays, so that an error shows it. */
export function expandVariables(path: string, machine: Machine): string {
  return path.replace(/\$\{\w+\}|\$\w+/g, (whole) => variable(machine, whole.replace(/\W/g, '')) ?? whole);
}

/** A path in a block, in which hashicorp/aws expands variables as well as `~`. */
export function givenAwsPath(
  path: string | null | undefined,
  setting: SettingPath,
  machine: Machine,
): string | undefined {
  return givenPath(path && expandVariables(path, machine), setting, machine);
}
