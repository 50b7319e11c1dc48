import { setImmediate as nextTurn } from 'node:timers/promises';
import type { Link, Stream } from '../../dial/link.ts';
import type { Problem } from '../../model/problem.ts';
import { listenOnServer } from './channel/listen.ts';
import { openChannel } from './channel/open.ts';
import type { SshClient } from './client.ts';

export interface LoggedIn {
  readonly connection: SshClient;
  /** What the connection runs on. */
  readonly stream: Stream;
  readonly name: string;
  readonly lost: Promise<Problem>;
}

export function sshLink({ connection, stream, name, lost }: LoggedIn): Link {
  const { client, channels } = connection;
  let hasEnded = false;
  void connection.ended.then(() => (hasEnded = true));
  return {
    name,
    connect: (target, attempt) => openChannel(channels, target, name, attempt),
    listen: (address, accept, signal) => listenOnServer(connection, address, name, accept, signal),
    lost,
    wentSilent: () => connection.wentSilent,
    async close() {
      if (!hasEnded && !stream.destroyed) {
        // A goodbye keeps "connection reset" out of the server's log. Nothing waits for its answer.
        client.end();
        await nextTurn();
      }
      // The channels have had their bytes confirmed. With an error, the stream does not wait to deliver the goodbye.
      stream.destroy(new Error('The SSH connection was closed.'));
    },
  };
}
