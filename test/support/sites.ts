import { readFileSync, writeFileSync } from 'node:fs';
import { connect } from 'node:net';
import { join } from 'node:path';
import ssh2 from 'ssh2';
import { systemProgram } from '../../scripts/tools/programs.ts';
import { Child, type Command } from './child.ts';
import { scratchFolder } from './cleanup.ts';
import { generateKey, type Key } from './keys.ts';
import { IS_ROOT } from './private-system.ts';
import { type Sshd, startSshd } from './sshd.ts';
import { startTcpTarget } from './targets.ts';

const SSH_PORT = 2222;

// Within the site: a web server on every address, and the way in to its sshd.
const INSIDE = `
  const { appendFileSync } = require('node:fs');
  const { connect, createServer } = require('node:net');
  const [name, log, gate] = process.argv.slice(1);
  require('node:http').createServer((request, response) => {
    appendFileSync(log, request.socket.localAddress + request.url + '\\n');
    response.setHeader('Content-Type', 'text/plain').end(name);
  }).listen(80, '0.0.0.0', () => createServer((outer) => {
    const inner = connect(${SSH_PORT}, '127.0.0.1');
    outer.on('error', () => inner.destroy()).pipe(inner).on('error', () => outer.destroy()).pipe(outer);
  }).listen(gate, () => console.log('listening')));
`;

const PROXY = `
  const socket = require('node:net').connect(process.argv[1] ?? process.env.SITE);
  process.stdin.pipe(socket.on('close', () => process.exit())).pipe(process.stdout);
`;

/** Leads to the site whose `gate` follows as an argument, or is in the variable SITE. */
export const SITE_PROXY: Command = [process.execPath, '--input-type=commonjs', '--eval', PROXY];

export interface Site {
  name: string;
  sshd: Sshd;
  /** A Unix socket that leads to its sshd. */
  gate: string;
  /** What a provider block needs to reach it, through a port on this machine. */
  settings: Sshd['settings'];
  /** What it was asked since the last call, sorted, such as `10.0.0.5/path`. */
  takeRequests(): string[];
}

/**
 * Starts a network of its own, with an sshd and a web server on all of 10.0.0.0/16 that answers with the site's name.
 * So two sites have the same addresses, as staging and production often do.
 */
export async function startSite(name: string, hostKey?: Key): Promise<Site> {
  const folder = scratchFolder();
  const [log, gate] = [join(folder, 'requests'), join(folder, 'gate')];
  writeFileSync(log, '');
  const holder = new Child([
    systemProgram('unshare'),
    ...(IS_ROOT ? [] : ['--map-current-user', '--keep-caps']),
    '--net',
    ...[
      '/bin/sh',
      '-c',
      '"$0" link set lo up && "$0" address add 10.0.0.5/16 dev lo && exec "$@"',
      systemProgram('ip'),
    ],
    ...[process.execPath, '--input-type=commonjs', '--eval', INSIDE, name, log, gate],
  ]);
  await holder.until('the site was ready', () => holder.stdout.includes('listening'));
  const privileges = IS_ROOT ? [] : ['--user', '--preserve-credentials'];
  const sshd = await startSshd({
    port: SSH_PORT,
    hostKeys: hostKey && [hostKey],
    wrapper: [systemProgram('nsenter'), `--target=${holder.pid}`, ...privileges, '--net'],
  });
  const front = await startTcpTarget((outer) => {
    const inner = connect(gate);
    outer.on('close', () => inner.destroy()).pipe(inner);
    inner.on('error', () => outer.destroy()).pipe(outer);
  });
  return {
    name,
    sshd,
    gate,
    settings: { ...sshd.settings, port: front.port },
    takeRequests() {
      const requests = readFileSync(log, 'utf8').split('\n').slice(0, -1);
      writeFileSync(log, '');
      return requests.sort();
    },
  };
}

/** Settings under which all of these sites have one name and one known_hosts file. The way there is left open. */
export function underOneName(sites: Site[]): {
  hostname: string;
  username?: string;
  known_hosts_file: string;
} {
  // Tests that run in parallel are not to have the same first choice of port.
  const hostname = `bastion-${sites[0]?.settings.port}`;
  const file = join(scratchFolder(), 'known_hosts');
  writeFileSync(file, sites.map(({ sshd }) => `${hostname} ${sshd.hostKey.publicKey}\n`).join(''));
  return { hostname, username: sites[0]?.sshd.username, known_hosts_file: file };
}

/** Settings for one SSH server that leads each client to the site whose key it logs in with. */
export async function startGateway(sites: Site[]): Promise<Omit<Sshd['settings'], 'private_key_file'>> {
  const hostKey = await generateKey();
  const server = new ssh2.Server({ hostKeys: [hostKey.privateKey] }, (client) => {
    const inner = new ssh2.Client().on('error', () => client.end());
    client.on('error', () => inner.end()).on('close', () => inner.end());
    client.on('authentication', (login) => {
      const offered = login.method === 'publickey' ? login.key.data.toString('base64') : undefined;
      const site = sites.find(({ sshd }) => sshd.key.publicKey.split(' ')[1] === offered);
      if (!site) login.reject(['publickey']);
      else if (!(login as ssh2.PublicKeyAuthContext).signature) login.accept();
      else {
        const { hostname: host, port, username } = site.settings;
        inner
          .once('ready', () => login.accept())
          .connect({ host, port, username, privateKey: site.sshd.key.privateKey });
      }
    });
    client.on('tcpip', (accept, reject, { destIP, destPort }) => {
      inner.forwardOut('', 0, destIP, destPort, (error, stream) =>
        error ? reject() : stream.pipe(accept()).pipe(stream),
      );
    });
  });
  const { port } = await startTcpTarget((socket) => server.injectSocket(socket));
  return { hostname: '127.0.0.1', port, username: 'anyone', host_key: hostKey.publicKey };
}

/** A resource that keeps the address, and asks for `/NAME/create` and `/NAME/destroy` there. */
export function dependent(name: string, address: string, more = ''): string {
  const ask = (step: string): string => `curl -sSf -m 60 http://\${self.input}/${name}/${step}`;
  return `
    resource "terraform_data" "${name}" {
      input = ${address}
      ${more}
      provisioner "local-exec" { command = "${ask('create')}" }
      provisioner "local-exec" {
        when    = destroy
        command = "${ask('destroy')}"
      }
    }
  `;
}

/** The name of the site that answers on a local port. Each call makes a new connection. */
export async function siteAt(port: number, path = '/'): Promise<string> {
  const socket = connect(port, '127.0.0.1');
  socket.write(`GET ${path} HTTP/1.0\r\n\r\n`);
  return (
    Buffer.concat(await socket.toArray())
      .toString()
      .split('\r\n\r\n')[1] ?? ''
  );
}
