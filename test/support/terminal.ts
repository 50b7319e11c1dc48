import { systemProgram } from '../../scripts/tools/programs.ts';
import { Child, type Result } from './child.ts';
import type { Environment, Workspace } from './workspace.ts';

export const CTRL_C = '\u0003';

export interface TerminalSession {
  /** All that the terminal has shown, echoes included. */
  screen(): string;
  /** Waits for text that was shown after what the last call found. */
  shows(text: string | RegExp): Promise<string>;
  /** Waits for a question, and types a line. */
  answer(question: string | RegExp, line: string): Promise<void>;
  /** The rows as a person sees them: what follows a carriage return overwrites the start of its row. */
  rows(): string[];
  type(keys: string): void;
  /** Closes the window. */
  hangUp(): void;
  finished: Promise<Result>;
}

export function shellWords(words: readonly string[]): string {
  return words.map((word) => `'${word.replaceAll("'", `'\\''`)}'`).join(' ');
}

/** Runs a shell's command line on a real pseudo-terminal, in the foreground. */
export function inTerminal(workspace: Workspace, line: string, env: Environment = {}): TerminalSession {
  const script = new Child([systemProgram('script'), '--quiet', '--return', '--command', line, '/dev/null'], {
    cwd: workspace.root,
    env: { ...workspace.env, SHELL: '/bin/sh', TERM: 'dumb', ...env },
  });
  let seen = 0;
  const isRedrawn = (found: string): boolean => /\r[^\n]*$/.test(script.stdout.slice(0, seen - found.length));
  const session: TerminalSession = {
    screen: () => script.stdout,
    async shows(text) {
      const find = (): string | undefined => {
        const rest = script.stdout.slice(seen);
        return typeof text === 'string' ? (rest.includes(text) ? text : undefined) : text.exec(rest)?.[0];
      };
      const found = await script.until(`it showed ${String(text)}`, find);
      seen = script.stdout.indexOf(found, seen) + found.length;
      return found;
    },
    async answer(question, typed) {
      // Under Terraform a question is written again over itself, which is no new question.
      const isNew = (text: string | RegExp): Promise<string> =>
        session.shows(text).then((found) => (isRedrawn(found) ? isNew(text) : found));
      await isNew(question);
      session.type(`${typed}\r`);
    },
    rows: () =>
      script.stdout
        .split(/\r*\n/)
        .map((row) => row.split('\r').reduce((old, text) => text + old.slice(text.length))),
    type: (keys) => void script.process.stdin.write(keys),
    hangUp: () => void script.process.kill('SIGKILL'),
    finished: script.finished,
  };
  return session;
}
