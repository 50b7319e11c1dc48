import { createHash } from 'node:crypto';
import type { Askpass } from '../model/route.ts';
import { findProgram, isIncidental, namesFolder, readScript } from './command-needs.ts';
import { commandInFolder } from './commands.ts';
import { type Machine, variable } from './machine.ts';

/** Unlike ssh, this does not wait for DISPLAY to be set: a script is the only way to answer in CI. */
export function askpassOf(machine: Machine): Askpass | undefined {
  const program = variable(machine, 'SSH_ASKPASS');
  const requirement = variable(machine, 'SSH_ASKPASS_REQUIRE')?.toLowerCase();
  if (!program || requirement === 'never') return undefined;
  const command = commandInFolder('SSH_ASKPASS', [program], machine);
  const file = findProgram(command.argv[0] ?? '', machine);
  const script = file === undefined ? '' : readScript(file);
  const variables = Object.entries(command.env).filter(
    ([name]) => !isIncidental(name) || script.includes(name),
  );
  // In a script, a lone dot reads another script or matches anything.
  const usesFolder = /\bpwd\b/.test(script) || namesFolder(script.replace(/(?<![\w./])\.(?![\w./])/g, ' '), machine);
  const folder = usesFolder ? machine.cwd : null;
  return {
    ...command,
    isPreferred: requirement === 'prefer' || requirement === 'force',
    digest: createHash('sha256')
      .update(JSON.stringify([file, variables, folder]))
      .digest('hex'),
  };
}
