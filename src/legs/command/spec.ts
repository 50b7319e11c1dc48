import type { Command, LegSpec } from '../../model/route.ts';

/** A program whose standard input and output lead to the next leg's host. */
export interface CommandSpec extends LegSpec {
  readonly kind: 'command';
  readonly command: Command;
  /** The setting to blame: `hostname` if the command is from that host's ssh_config. */
  readonly setting: 'proxy_command' | 'hostname';
}

export function commandSpec(command: Command, setting: CommandSpec['setting']): CommandSpec {
  return { kind: 'command', name: command.label, isCarrier: true, command, setting };
}
