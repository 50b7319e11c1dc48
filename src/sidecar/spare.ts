import { generateKeyPairSync } from 'node:crypto';
import { createServer, isIP, type Socket } from 'node:net';
import { isDeepStrictEqual } from 'node:util';
import { encodeMessage, readMessage } from '../control/framing.ts';
import { isAlive } from '../system/processes/processes.ts';
import { SPARE_LIFETIME_MS, type SpareReply, type SpareRequest } from '../control/spare.ts';

const OWNER_WATCH_MS = 100;

/** Does ahead of time what is slow only at its first use in a process. */
async function warmUp(): Promise<void> {
  await Promise.all([import('../legs/ssh/leg.ts'), import('node:fs/promises')]);
  isDeepStrictEqual({ at: performance.now() }, { at: 0 });
  // V8 compiles Node's long patterns for addresses at their first use, and again at their second.
  for (let use = 0; use < 2; use++) isIP('::1');
  generateKeyPairSync('x25519').publicKey.export({ type: 'spki', format: 'der' });
}

/** Waits on `path` for a sidecar's name, and calls `become` with it. Exits if the run ends first. */
export async function waitAsSpare(
  path: string,
  ownerPid: number,
  become: (name: string) => Promise<void>,
): Promise<void> {
  const leave = (): never => process.exit();
  const answer = async (socket: Socket): Promise<void> => {
    const request = (await readMessage(socket.on('error', () => undefined))) as SpareRequest | undefined;
    if (typeof request?.name !== 'string' || !server.listening) {
      socket.destroy();
      return;
    }
    server.close();
    clearInterval(watch);
    process.off('SIGTERM', leave);
    // After a failure the plugin starts another sidecar, which reports what is wrong.
    await become(request.name).catch(leave);
    socket.end(encodeMessage({ listens: true } satisfies SpareReply));
  };

  const server = createServer((socket) => void answer(socket)).on('error', leave);
  const watch = setInterval(() => {
    if (!isAlive(ownerPid) || performance.now() > SPARE_LIFETIME_MS) leave();
  }, OWNER_WATCH_MS);
  // Closing removes the socket.
  process.on('SIGTERM', leave).once('exit', () => server.close());
  // The socket is bound within `listen`, and so is never open to others, whatever its folder allows.
  const umask = process.umask(0o177);
  server.listen(path);
  process.umask(umask);
  await warmUp();
}
