import { parse } from 'node:path';
import { isSea } from 'node:sea';
import type { Command } from '../model/route.ts';

/** What `ps` calls the shell that keeps a sidecar's ports bound. */
export const KEEPER_NAME = 'jumphost-keeper';

// What the runtime itself needs.
const RUNTIME_VARIABLES = ['SystemRoot', 'LD_LIBRARY_PATH'];

/** Runs this program in another role, with nothing of this process's surroundings. */
export function ownCommand(args: readonly string[]): Pick<Command, 'argv' | 'env' | 'cwd'> {
  // The native executable is its own script; the portable one is run by Node.
  const script = isSea() ? [] : process.argv.slice(1, 2);
  const env = RUNTIME_VARIABLES.flatMap((name) => {
    const value = process.env[name];
    return value === undefined ? [] : [[name, value] as const];
  });
  return {
    argv: [process.execPath, ...script, ...args],
    env: Object.fromEntries(env),
    cwd: parse(process.execPath).root,
  };
}
