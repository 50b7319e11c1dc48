// The settings that a route has whatever its legs are.
import type { BastionSettings } from '../model/bastion-settings.ts';
import { checkCommand, checkCommandEnv, checkPositiveDuration } from '../model/checks.ts';
import { parseDuration } from '../model/duration.ts';
import type { Command } from '../model/route.ts';
import { given } from '../model/setting.ts';
import { commandInFolder, programCommand } from '../system/commands.ts';
import type { Machine } from '../system/machine.ts';

export function commandOf(
  settings: BastionSettings,
  name: 'proxy_command' | 'before_connect_command',
  machine: Machine,
  expand = (word: string): string => word,
): Command | undefined {
  const argv = given(settings[name], [name], checkCommand);
  // A command that prepares the login may write files into the folder.
  const build = name === 'proxy_command' ? programCommand : commandInFolder;
  return argv?.length ? build(name, argv.map(expand), machine, extraEnvOf(settings)) : undefined;
}

export function extraEnvOf(settings: BastionSettings): Command['env'] | undefined {
  return given(settings.command_env, ['command_env'], checkCommandEnv);
}

export function durationOf(
  settings: BastionSettings,
  name: 'connect_timeout' | 'keepalive_interval' | 'linger',
  check: (text: string) => string | undefined,
): number | undefined {
  return parseDuration(given(settings[name], [name], check) ?? '');
}

export function connectTimeoutOf(settings: BastionSettings): number | undefined {
  return durationOf(settings, 'connect_timeout', checkPositiveDuration);
}
