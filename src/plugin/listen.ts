import { once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import { type AddressInfo, createServer, type Socket } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { messageOf } from '../model/problem.ts';

export interface PluginAddress {
  readonly network: 'tcp' | 'unix';
  readonly address: string;
}

const SOCKET_PATH_BYTES = 103;

/** Whoever can call a provider can make it run commands, so a private folder keeps other users out. */
function makeSocketPath(): string {
  // /dev/shm is in memory, so it serves when the disk is full or read-only.
  const parents = [process.env.PLUGIN_UNIX_SOCKET_DIR || tmpdir(), '/tmp', '/dev/shm'];
  const failures: string[] = [];
  for (const parent of parents) {
    if (Buffer.byteLength(join(parent, 'plugin-XXXXXX', 'grpc')) > SOCKET_PATH_BYTES) continue;
    try {
      const folder = mkdtempSync(join(parent, 'plugin-'));
      process.on('exit', () => rmSync(folder, { recursive: true, force: true }));
      return join(folder, 'grpc');
    } catch (error) {
      failures.push(messageOf(error));
    }
  }
  throw new Error(
    `No folder takes the plugin's socket: ${failures.join('; ')}. Set TMPDIR to one that does.`,
  );
}

/** Listens on a Unix socket, which needs no network interface. Node has none on Windows. */
export async function listen(accept: (socket: Socket) => void): Promise<PluginAddress> {
  const server = createServer({ noDelay: true }, accept);
  // The system picks the port: the range in PLUGIN_MIN_PORT and PLUGIN_MAX_PORT overlaps that of the tunnels.
  server.listen(process.platform === 'win32' ? { host: '127.0.0.1', port: 0 } : { path: makeSocketPath() });
  await once(server, 'listening');
  // A later error is one failed accept, which costs that connection only.
  server.on('error', () => undefined);
  const bound = server.address() as AddressInfo | string;
  return typeof bound === 'string'
    ? { network: 'unix', address: bound }
    : { network: 'tcp', address: `${bound.address}:${bound.port}` };
}
