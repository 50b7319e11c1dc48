import type { Command } from '../model/route.ts';
import { isIncidental, isSameAnywhere, plainWordsOf } from './command-needs.ts';
import { variable, type Machine } from './machine.ts';
import { pathsOf, splitHome } from './paths.ts';

type Environment = Readonly<Record<string, string>>;

// go-plugin and the shell set these anew at each launch, which would make each launch's route a new one.
const LAUNCH_VARIABLE = /^(PLUGIN_.*|TF_PLUGIN_MAGIC_COOKIE|_|SHLVL|OLDPWD)$/;

export function commandEnvironment(machine: Machine, extra: Environment = {}): Environment {
  const inherited = Object.entries(machine.env).filter(([name]) => !LAUNCH_VARIABLE.test(name));
  const added = entriesOf(extra, machine);
  return Object.fromEntries([...new Map([...inherited, ...added])].sort(([a], [b]) => (a < b ? -1 : 1)));
}

function entriesOf(env: Environment, machine: Machine): [string, string][] {
  return Object.entries(env).map(([name, value]) => [
    machine.platform === 'win32' ? name.toUpperCase() : name,
    value,
  ]);
}

/** A command that gets the run's folder and all its variables. `source` is the setting that holds it. */
export function commandInFolder(
  source: string,
  [program = '', ...args]: readonly string[],
  machine: Machine,
  extraEnv?: Environment,
): Command {
  const parts = splitHome(program, machine);
  return {
    argv: [parts ? parts.home + parts.rest : program, ...args],
    env: commandEnvironment(machine, extraEnv),
    sensitive:
      extraEnv &&
      entriesOf(extraEnv, machine)
        .map(([name]) => name)
        .sort(),
    cwd: machine.cwd,
    label: labelOf(source, program, machine),
  };
}

/**
 * Takes the folder and the incidental variables away from a command that runs only programs which do without them.
 * Runs in other folders then have an equal route, and share its login. `runs` has the words of each program.
 */
export function withoutIncidentals(
  command: Command,
  runs: readonly (readonly string[])[],
  machine: Machine,
): Command {
  const isKept = ([name]: [string, string]): boolean =>
    !isIncidental(name) || command.sensitive?.includes(name) === true;
  const env = Object.fromEntries(Object.entries(command.env).filter(isKept));
  if (!runs.every((words) => isSameAnywhere(words, env, machine))) return command;
  return { ...command, env, cwd: pathsOf(machine).parse(machine.home ?? machine.cwd).root };
}

/** A command that gets the folder and the incidental variables only if it may use them. */
export function programCommand(
  source: string,
  argv: readonly string[],
  machine: Machine,
  extraEnv?: Environment,
): Command {
  const command = commandInFolder(source, argv, machine, extraEnv);
  return withoutIncidentals(command, [command.argv], machine);
}

/** The same for a line that the user's shell runs. */
export function shellLineCommand(
  source: string,
  line: string,
  machine: Machine,
  extraEnv?: Environment,
): Command {
  const command = commandInFolder(source, windowsWords(line.replace(/^exec /, '')), machine, extraEnv);
  const argv = [shellOf(machine), '-c', line];
  return withoutIncidentals({ ...command, argv }, [plainWordsOf(line.replace(/^exec /, ''))], machine);
}

/** ssh runs a ProxyCommand with `exec` in the user's shell, but on Windows without any shell. */
export function proxyCommandOfSshConfig(line: string, machine: Machine, extraEnv?: Environment): Command {
  return machine.platform === 'win32'
    ? programCommand('ProxyCommand', windowsWords(line), machine, extraEnv)
    : shellLineCommand('ProxyCommand', `exec ${line}`, machine, extraEnv);
}

export function windowsWords(line: string): string[] {
  return (line.match(/(?:"[^"]*"|[^\s"])+/g) ?? []).map((word) => word.replaceAll('"', ''));
}

export function shellOf(machine: Machine): string {
  return machine.platform === 'win32'
    ? (variable(machine, 'COMSPEC') ?? 'cmd.exe')
    : (variable(machine, 'SHELL') ?? '/bin/sh');
}

function labelOf(source: string, program: string, machine: Machine): string {
  // A first word such as TOKEN=abc is no program, and may be a secret.
  const name = program.includes('=') ? '' : pathsOf(machine).basename(program);
  return /^[\w.+-]+$/.test(name) ? `${source} (${name})` : source;
}
