import { randomUUID } from 'node:crypto';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { pinnedProgram, systemProgram } from '../../scripts/tools/programs.ts';
import { Child, type Command, output } from './child.ts';
import { onCleanUp, scratchFolder } from './cleanup.ts';
import { freePort } from './ports.ts';
import { IS_ROOT } from './private-system.ts';
import { issueCertificate } from './tls.ts';

const HOSTNAME = 'db.private.test';
const USERNAME = 'postgres';

export interface Postgresql {
  /** The only name in the server's certificate. */
  hostname: string;
  port: number;
  /** For `startSshd`: nothing else resolves the name. */
  hosts: Record<string, string>;
  socketPath: string;
  caFile: string;
  username: string;
  password: string;
  /** Reaches the server directly. Returns a line for each row, with `|` between columns. */
  query(sql: string): Promise<string[]>;
}

/** Starts a real PostgreSQL on 127.0.0.1. Over TCP it insists on TLS and the password. */
export async function startPostgresql(): Promise<Postgresql> {
  const folder = scratchFolder();
  const data = join(folder, 'data');
  const port = await freePort();
  const password = randomUUID();
  const { caFile, keyFile, certificateFile } = await issueCertificate(HOSTNAME);

  writeFileSync(join(folder, 'password'), password);
  const initdb = [`--username=${USERNAME}`, `--pwfile=${folder}/password`, '--no-sync', '--no-locale', data];
  await output(notAsRoot([await pinnedProgram('initdb'), ...initdb]));
  writeFileSync(join(data, 'pg_hba.conf'), 'local all all trust\nhostssl all all all scram-sha-256\n');

  const settings = Object.entries({
    listen_addresses: '127.0.0.1',
    port,
    unix_socket_directories: folder,
    ssl: 'on',
    ssl_cert_file: certificateFile,
    ssl_key_file: keyFile,
    fsync: 'off',
  }).map(([name, value]) => `--${name}=${value}`);
  const server = new Child(notAsRoot([await pinnedProgram('postgres'), '-D', data, ...settings]));
  // Killed outright, it would leave its shared memory behind.
  onCleanUp(() => server.process.kill('SIGQUIT') && server.finished);
  await server.until('PostgreSQL was ready', () => server.stderr.includes('ready to accept connections'));

  const psql = await pinnedProgram('psql');
  const connection = `host=${folder} port=${port} user=${USERNAME}`;
  return {
    hostname: HOSTNAME,
    port,
    hosts: { [HOSTNAME]: '127.0.0.1' },
    socketPath: join(folder, `.s.PGSQL.${port}`),
    caFile,
    username: USERNAME,
    password,
    async query(sql) {
      const rows = await output([
        psql,
        '--no-psqlrc',
        '--no-align',
        '--tuples-only',
        '--command',
        sql,
        connection,
      ]);
      return rows.split('\n').filter(Boolean);
    },
  };
}

/** PostgreSQL refuses to run as root. In a user namespace it sees another ID, and can still read the checkout. */
function notAsRoot(command: Command): Command {
  return IS_ROOT ? [systemProgram('unshare'), '--map-user=65534', '--map-group=65534', ...command] : command;
}
