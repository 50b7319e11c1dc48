// Which parts of a run's folder and environment can change what a command does. Whatever a command is given is part of its
// route, and runs share a login only if their routes are equal. So a command is given no more than it may need.
import { closeSync, existsSync, openSync, readSync } from 'node:fs';
import { type Machine, variable } from './machine.ts';
import { isFile, pathsOf } from './paths.ts';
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

/** Whether any word of the text may be a path that starts in the run's folder. */
export function namesFolder(text: string, machine: Machine): boolean {
  const paths = pathsOf(machine);
  // An option's value may follow its letter, and the AWS CLI reads `file://PATH`.
  const words = new Set(text.replace(/fileb?:\/\/|(?<!\S)-\w(?=\S)/g, ' ').match(/[\p{L}\p{N}_./\\~+-]+/gu));
  return [...words].some(
    (word) =>
      !paths.isAbsolute(word) && (/^\.\.?[/\\]/.test(word) || existsSync(paths.join(machine.cwd, word))),
  );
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
export function readScript(file: string): string {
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

/** Whether the command does the same in any folder and without the incidental variables. `env` is the rest. */
export function isSameAnywhere(
  argv: readonly string[],
  env: Readonly<Record<string, string>>,
  machine: Machine,
): boolean {
  const [program = '', ...args] = argv;
  const name = pathsOf(machine)
    .basename(program)
    .replace(/\.(exe|cmd)$/i, '');
  if (['sh', 'bash'].includes(name) && args[0] === '-c')
    return isSameAnywhere(plainWordsOf(args.slice(1).join(' ')), env, machine);
  if (!WELL_KNOWN_PROGRAMS.has(name) || !PLAIN_LINE.test(args.join(' '))) return false;
  const file = findProgram(program, machine);
  // A version manager's shim picks the program, and with mise its variables, by the folder.
  if (file === undefined || /[/\\]shims[/\\]/.test(file) || pathsOf(machine).dirname(file) === machine.cwd)
    return false;
  if (/^#!.*sh\b/.test(readScript(file)) && !WELL_KNOWN_SCRIPTS.includes(name)) return false;
  return !namesFolder([...argv, ...Object.values(env)].join(' '), machine);
}
