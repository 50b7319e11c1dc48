// Which parts of a run's folder and environment can change what a command does. Whatever a command is given is part of its
// route, and runs share a login only if their routes are equal. So a command is given no more than it may need.
import { createHash } from 'node:crypto';
import { closeSync, existsSync, openSync, readSync, statSync } from 'node:fs';
import type { Command } from '../model/route.ts';
import { type Machine, variable } from './machine.ts';
import { isFile, pathsOf, splitHome } from './paths.ts';
import { orElse } from './proc.ts';

/** They say which root, window or shell a run is in. `TF_TOKEN_` and the like are credentials, but only Terraform's. */
const INCIDENTAL_VARIABLE = new RegExp(
  '^((TF|TG|TERRAGRUNT|DIRENV|TERM|ITERM|TMUX|ZELLIJ|KITTY|WEZTERM|ALACRITTY|KONSOLE|GNOME_TERMINAL|WT|VSCODE|STARSHIP|ATUIN)_.*' +
    '|PWD|TERM|TMUX|STY|WINDOW|WINDOWID|LINES|COLUMNS|GPG_TTY|SSH_TTY)$',
);

/** They take their settings from their arguments, their own variables and the home folder. A script may read anything. */
const WELL_KNOWN_PROGRAMS = new Set(
  (
    'aws aws-iam-authenticator aws-sso aws-vault az boundary cloudflared connect connect-proxy corkscrew doctl gcloud ' +
    'gke-gcloud-auth-plugin granted kubectl kubelogin nc ncat netcat oci proxytunnel saml2aws ssh step tailscale tsh'
  ).split(' '),
);

/** These are shell scripts themselves. Any other script with such a name is a wrapper, which may read anything. */
const WELL_KNOWN_SCRIPTS = ['az', 'gcloud'];
const LONGEST_SCRIPT_BYTES = 64 * 1024;

/** No variable, substitution, wildcard, redirection or second command. */
const PLAIN_LINE = /^[\w @%+=:,./~'"-]*$/;

export function isIncidental(variableName: string): boolean {
  return INCIDENTAL_VARIABLE.test(variableName);
}

/** All that may be the name of a file or a program. */
function namesIn(text: string): string[] {
  // An option's value may follow its letter, and the AWS CLI reads `file://PATH`.
  return [...new Set(text.replace(/fileb?:\/\/|(?<!\S)-\w(?=\S)/g, ' ').match(/[\p{L}\p{N}_./\\~+-]+/gu))];
}

/** Whether any word of the text may be a path that starts in the run's folder. */
function namesFolder(text: string, machine: Machine): boolean {
  const paths = pathsOf(machine);
  return namesIn(text).some(
    (word) =>
      !paths.isAbsolute(word) && (/^\.\.?[/\\]/.test(word) || existsSync(paths.join(machine.cwd, word))),
  );
}

/** The files of the programs that the text names. */
export function findProgramsIn(text: string, machine: Machine): string[] {
  const isProgram = (file: string): boolean =>
    machine.platform === 'win32'
      ? /\.(exe|cmd|bat)$/i.test(file)
      : (orElse(0, () => statSync(file).mode) & 0o111) > 0;
  return namesIn(text)
    .flatMap((word) => splitHome(word, machine) ?? [])
    .flatMap(({ home, rest }) => findProgram(home + rest, machine) ?? [])
    .filter(isProgram);
}

/** The file that a program's name stands for, if there is one. */
export function findProgram(program: string, machine: Machine): string | undefined {
  const paths = pathsOf(machine);
  const folders =
    paths.basename(program) === program ? (variable(machine, 'PATH') ?? '').split(paths.delimiter) : [''];
  const names = machine.platform === 'win32' ? [`${program}.exe`, `${program}.cmd`, program] : [program];
  return folders
    .flatMap((folder) => names.map((name) => paths.resolve(machine.cwd, folder, name)))
    .find(isFile);
}

/** The start of a script. Empty for any other file. */
function readScript(file: string): string {
  return orElse('', () => {
    const [descriptor, bytes] = [openSync(file, 'r'), Buffer.alloc(LONGEST_SCRIPT_BYTES)];
    const length = orElse(0, () => readSync(descriptor, bytes));
    closeSync(descriptor);
    return bytes.toString('latin1', 0, 2) === '#!' ? bytes.toString('utf8', 0, length) : '';
  });
}

/** The words of a shell's line that only runs one program. Empty for any other line. */
export function plainWordsOf(line: string): string[] {
  return PLAIN_LINE.test(line) ? (line.match(/[^ '"]+/g) ?? []) : [];
}

function nameOf(program: string, machine: Machine): string {
  return pathsOf(machine)
    .basename(program)
    .replace(/\.(exe|cmd)$/i, '');
}

function isWellKnown(file: string | undefined, machine: Machine): boolean {
  // A version manager's shim picks the program, and with mise its variables, by the folder.
  if (file === undefined || /[/\\]shims[/\\]/.test(file) || pathsOf(machine).dirname(file) === machine.cwd)
    return false;
  const name = nameOf(file, machine);
  if (!WELL_KNOWN_PROGRAMS.has(name)) return false;
  return WELL_KNOWN_SCRIPTS.includes(name) || !/^#!.*sh\b/.test(readScript(file));
}

/** Whether the command does the same in any folder and without the incidental variables. `env` is the rest. */
export function isSameAnywhere(argv: readonly string[], env: Command['env'], machine: Machine): boolean {
  const [program = '', ...args] = argv;
  if (['sh', 'bash'].includes(nameOf(program, machine)) && args[0] === '-c')
    return isSameAnywhere(plainWordsOf(args.slice(1).join(' ')), env, machine);
  if (!PLAIN_LINE.test(args.join(' '))) return false;
  // It may run a program that its arguments name, as `aws-vault exec` does.
  const files = [findProgram(program, machine), ...findProgramsIn(args.join(' '), machine)];
  return (
    files.every((file) => isWellKnown(file, machine)) &&
    !namesFolder([...argv, ...Object.values(env)].join(' '), machine)
  );
}

/**
 * Stands for a command that gives credentials but does not pick the host. The folder and the incidental variables count
 * only if its shell's `line`, or a script among its program `files`, names them.
 */
export function digestOf({ env }: Command, files: readonly string[], line: string, machine: Machine): string {
  const text = [line, ...files.map(readScript)].join('\n');
  const variables = Object.entries(env).filter(([name]) => !isIncidental(name) || text.includes(name));
  // In a script, a lone dot reads another script or matches anything.
  const usesFolder =
    /\bpwd\b/.test(text) || namesFolder(text.replace(/(?<![\w./])\.(?![\w./])/g, ' '), machine);
  return createHash('sha256')
    .update(JSON.stringify([line, files, variables, usesFolder ? machine.cwd : null]))
    .digest('hex');
}
