// Runs the manual's own code blocks. Its made-up names lead to real servers.
import { copyFileSync, mkdirSync, readFileSync, symlinkSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { ROOT } from '../../scripts/build/paths.ts';
import { pinnedProgram } from '../../scripts/tools/programs.ts';
import { Child } from './child.ts';
import { isolateExcept } from './isolated-runner.ts';
import { writeFiles } from './machine.ts';
import { EXECUTABLE } from './plugins.ts';
import type { Postgresql } from './postgresql.ts';
import type { Sshd } from './sshd.ts';
import type { Environment, Workspace } from './workspace.ts';

export interface Reader {
  /** As `codeBlocks`, with this test's names in them. */
  blocks(page: string, language: string, heading?: string): string[];
  /** Puts the manual's names back into a program's output. */
  inManualsWords(text: string): string;
  /** Starts a shell script, in a network that reaches only the bastion. */
  shell(script: string, options?: { cwd?: string; env?: Environment }): Child;
}

/** A guide's code blocks in that language: all of them, or those between a heading and the next. */
export function codeBlocks(page: string, language: string, heading?: string): string[] {
  const whole = readFileSync(join(ROOT, 'docs/guides', page), 'utf8');
  const text =
    heading === undefined
      ? whole
      : (whole.split(/^##+ /m).find((part) => part.startsWith(`${heading}\n`)) ?? '');
  const blocks = [...text.matchAll(/^```(\w+)\n(.*?)^```$/gms)].filter(([, kind]) => kind === language);
  if (blocks.length === 0)
    throw new Error(`${page} has no ${language} block${heading ? ` under "${heading}"` : ''}.`);
  return blocks.map(([, , code = '']) => code);
}

/** Gives a workspace what the manual's reader has: programs on PATH, a login to the bastion, and a database. */
export async function readerOf(
  workspace: Workspace,
  sshd: Sshd,
  database: Pick<Postgresql, 'hostname' | 'port' | 'password' | 'caFile'>,
): Promise<Reader> {
  const bin = join(workspace.folder, 'bin');
  mkdirSync(bin);
  const programs = { jumphost: EXECUTABLE, terraform: workspace.program, psql: await pinnedProgram('psql') };
  for (const [name, file] of Object.entries(programs)) symlinkSync(file, join(bin, name));
  writeFiles(workspace.home, {
    '.ssh/config': `Host bastion.example.com\n  HostName 127.0.0.1\n  Port ${sshd.port}\n`,
    '.ssh/known_hosts': `[127.0.0.1]:${sshd.port} ${sshd.hostKey.publicKey}\n`,
    '.ssh/id_ed25519': sshd.key.privateKey,
  });
  copyFileSync(database.caFile, join(workspace.root, 'db-ca.pem'));
  Object.assign(workspace.env, {
    PATH: [bin, dirname(process.execPath), workspace.env.PATH].join(':'),
    PGPASSWORD: database.password,
  });
  const wrapper = (workspace.wrapper = await isolateExcept(sshd.port));

  return {
    blocks: (page, language, heading) =>
      codeBlocks(page, language, heading).map((code) =>
        code
          .replace(/\bdeploy\b/g, sshd.username)
          .replace(/\b5432\b/g, String(database.port))
          .replaceAll('db.internal', database.hostname)
          .replaceAll('"SHA256:..."', `"${sshd.hostKey.fingerprint}"`),
      ),
    inManualsWords: (text) =>
      text
        .replaceAll(`${sshd.username}@127.0.0.1:${sshd.port}`, 'deploy@bastion.example.com:22')
        .replaceAll(database.hostname, 'db.internal')
        .replace(new RegExp(`\\b${database.port}\\b`, 'g'), '5432')
        .replaceAll(workspace.home, '/home/me'),
    shell: (script, { cwd = workspace.root, env } = {}) =>
      new Child([...wrapper, '/bin/sh', '-ec', script], {
        cwd,
        env: { ...workspace.env, ...env },
        detached: true,
      }),
  };
}
