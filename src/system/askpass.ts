import type { Askpass } from '../model/route.ts';
import { digestOf, findProgram } from './command-needs.ts';
import { commandInFolder } from './commands.ts';
import { type Machine, variable } from './machine.ts';

/** Unlike ssh, this does not wait for DISPLAY to be set: a script is the only way to answer in CI. */
export function askpassOf(machine: Machine): Askpass | undefined {
  const program = variable(machine, 'SSH_ASKPASS');
  const requirement = variable(machine, 'SSH_ASKPASS_REQUIRE')?.toLowerCase();
  if (!program || requirement === 'never') return undefined;
  const command = commandInFolder('SSH_ASKPASS', [program], machine);
  const file = findProgram(command.argv[0] ?? '', machine);
  return {
    ...command,
    isPreferred: requirement === 'prefer' || requirement === 'force',
    digest: digestOf(command, file === undefined ? [] : [file], '', machine),
  };
}
