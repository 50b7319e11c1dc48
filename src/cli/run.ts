import { errnoOf, problemOf } from '../model/problem.ts';
import { VERSION } from '../model/version.ts';
import { parseArguments } from './arguments.ts';
import { check } from './check.ts';
import { close } from './close.ts';
import { CommandError, EXIT, UsageError, type CliCommand } from './command.ts';
import { exec } from './exec.ts';
import { commandHelp, generalHelp } from './help.ts';
import { install } from './install.ts';
import { login } from './login.ts';
import { logs } from './logs.ts';
import { open } from './open.ts';
import { status } from './status.ts';
import { describeProblem } from './format.ts';
import { escapeControls } from '../system/printable.ts';

const COMMANDS: readonly CliCommand[] = [install, check, login, open, exec, status, logs, close];

/** Resolves to the exit code. */
export async function runCommandLine(args: readonly string[]): Promise<number> {
  process.stdout.on('error', exitIfReaderLeft);
  // A terminal that has hung up must not cut a clean-up short.
  process.stderr.on('error', () => undefined);
  const [name, ...rest] = args[0] === 'help' ? [...args.slice(1, 2), '--help'] : args;
  const command = COMMANDS.find((candidate) => candidate.name === name);
  try {
    return command ? await runCommand(command, rest) : runWithoutCommand(name);
  } catch (error) {
    if (error instanceof UsageError) {
      warn(`${error.message}\nRun "jumphost ${command ? `${command.name} ` : ''}--help" for the usage.`);
      return command?.runsProgram ? EXIT.notRun : EXIT.usage;
    }
    warn(`Error: ${error instanceof CommandError ? error.message : describeProblem(problemOf(error))}`);
    return command?.runsProgram ? EXIT.notRun : EXIT.failed;
  }
}

function runWithoutCommand(word: string | undefined): number {
  if (word === undefined) {
    warn(generalHelp(COMMANDS));
    return EXIT.usage;
  }
  if (['--help', '-help', '-h'].includes(word)) print(generalHelp(COMMANDS));
  else if (['--version', '-version', '-V', 'version'].includes(word)) print(VERSION);
  else throw new UsageError(`Unknown ${word.startsWith('-') ? 'option' : 'command'} "${word}".`);
  return EXIT.ok;
}

async function runCommand(command: CliCommand, args: string[]): Promise<number> {
  const parsed = parseArguments(command, args);
  if (!parsed.has('help')) return command.run({ ...parsed, print, warn });
  print(commandHelp(command));
  return EXIT.ok;
}

function print(text: string): void {
  process.stdout.write(`${escapeControls(text)}\n`);
}

function warn(text: string): void {
  process.stderr.write(`${escapeControls(text)}\n`);
}

/** As in `jumphost logs | head`. */
function exitIfReaderLeft(error: Error): void {
  if (errnoOf(error) !== 'EPIPE') throw error;
  process.exit();
}
