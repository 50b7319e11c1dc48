// Runs under Wine, as two programs that are not to be had there. Its file's name says which.
import { execFileSync, spawn } from 'node:child_process';
import { existsSync, mkdirSync, readFileSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { createServer, type AddressInfo, type Socket } from 'node:net';
import { basename } from 'node:path';
import { createInterface } from 'node:readline';

const RECORDS = 'C:\\processes';
const POLL_MS = 50;

/**
 * terraform.exe: the plugins' parent on the Windows side. It has the arguments of the Linux Terraform that does
 * the work, starts a plugin whenever that one would, and ends with it.
 */
function terraform(): void {
  const { STAND_IN_PLUGIN = '', STAND_IN_PORT_FILE = '', STAND_IN_FOR_PID = '' } = process.env;
  const record = `${RECORDS}\\${process.pid}`;
  const line = [process.execPath, ...process.argv.slice(2)].map((word) => `"${word}"`).join(' ');
  mkdirSync(RECORDS, { recursive: true });
  writeFileSync(record, `${process.ppid}\r\n${Date.now()}\r\n${Buffer.from(line).toString('base64')}\r\n`);

  const startPlugin = (socket: Socket, variables: string): void => {
    const entries = Buffer.from(variables, 'base64').toString().split('\0').filter(Boolean);
    const handshake = Object.fromEntries(
      entries.map((entry) => entry.split(/=(.*)/s, 2) as [string, string]),
    );
    // Detached, since Node would otherwise end the plugins with this process, which Terraform does not.
    const plugin = spawn(STAND_IN_PLUGIN, { env: { ...process.env, ...handshake }, detached: true });
    plugin.stdout.pipe(socket);
    plugin.stderr.pipe(process.stderr);
  };
  const server = createServer((socket) => {
    createInterface(socket)
      .on('error', () => undefined)
      .once('line', (variables) => startPlugin(socket, variables));
  }).listen(0, '127.0.0.1', () => {
    writeFileSync(`${STAND_IN_PORT_FILE}.new`, String((server.address() as AddressInfo).port));
    renameSync(`${STAND_IN_PORT_FILE}.new`, STAND_IN_PORT_FILE);
  });

  setInterval(() => {
    if (existsSync(`Z:\\proc\\${STAND_IN_FOR_PID}\\stat`)) return;
    rmSync(record);
    process.exit();
  }, POLL_MS);
}

/** The parent's PID, the start time and the command line, one to a line. Only terraform.exe's are true. */
function recordOf(pid: number | string): string {
  const record = `${RECORDS}\\${pid}`;
  return existsSync(record) ? readFileSync(record, 'utf8') : '0\r\n1\r\n\r\n';
}

function lineageOf(pid: string): string {
  const lines = execFileSync('C:\\bin\\lineage.exe', [pid], { encoding: 'utf8' }).trimEnd().split('\n');
  const withStart = (line: string): string =>
    line.replace(/^(\d+),/, (_, one: string) => `${one},${recordOf(one).split('\r\n')[1] ?? ''},`);
  return lines.map(withStart).join('|');
}

/** powershell.exe: answers the provider's two questions, about a process and its lineage. Wine's own prints nothing. */
function powershell(): void {
  const script = process.argv.join(' ');
  if (script.includes('ReadLine')) {
    createInterface(process.stdin).on('line', (pid) => process.stdout.write(`${lineageOf(pid)}\r\n`));
    return;
  }
  const pid = Number(/ProcessId=(\d+)/.exec(script)?.[1]);
  try {
    process.kill(pid, 0);
  } catch {
    return;
  }
  process.stdout.write(recordOf(pid));
}

(basename(process.execPath) === 'terraform.exe' ? terraform : powershell)();
