// The Unix sockets over which a master carries connections. They lie beside its own, under names as long as the one
// that ssh gives that at first, so they fit wherever it does.
import { createHash, randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { connect, createServer, type Server, type Socket } from 'node:net';

export interface SocketPair {
  readonly ours: Socket;
  readonly theirs: Socket;
}

export function socketPathBeside(controlPath: string, purpose: string | Buffer): string {
  return `${controlPath}.${createHash('sha256').update(purpose).digest('hex').slice(0, 16)}`;
}

/** Only this user can connect. The server emits `listening` or `error`. */
export function listenPrivately(path: string): Server {
  const mask = process.umask(0o077);
  const server = createServer({ pauseOnConnect: true, allowHalfOpen: true }).listen(path);
  process.umask(mask);
  return server;
}

export async function openSocketPair(controlPath: string): Promise<SocketPair> {
  const path = socketPathBeside(controlPath, randomBytes(16));
  const server = listenPrivately(path);
  const ours = connect({ path, allowHalfOpen: true }).on('error', () => undefined);
  try {
    const [[theirs]] = (await Promise.all([once(server, 'connection'), once(ours, 'connect')])) as [
      [Socket],
      unknown,
    ];
    return { ours, theirs };
  } finally {
    server.close();
  }
}
