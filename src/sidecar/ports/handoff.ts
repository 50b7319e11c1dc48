// The sidecar that listens on a port hands each connection that is another sidecar's on to that one, over TCP, since a
// Unix socket could not pass on a reset. The token is in the ledger, which only this user can read.
import { randomBytes, timingSafeEqual } from 'node:crypto';
import { once } from 'node:events';
import { type AddressInfo, connect, createServer, type Socket } from 'node:net';
import type { HandoffAddress } from '../../control/ledger-format.ts';
import { LOOPBACK } from '../../model/tunnel.ts';
import { resetSocket } from '../relay.ts';

const TOKEN_BYTES = 16;
/** The token, and the id of the lease. */
const HEADER_BYTES = TOKEN_BYTES + 4;
const HEADER_TIMEOUT_MS = 10_000;

/** `admit` sees every connection, and resets one that there is no room for. `accept` sees those with the token. */
export async function listenForHandoffs(
  admit: (socket: Socket) => boolean,
  accept: (leaseId: number, socket: Socket) => void,
): Promise<HandoffAddress> {
  const token = randomBytes(TOKEN_BYTES);
  const server = createServer({ allowHalfOpen: true, noDelay: true }, (socket) => {
    if (!admit(socket)) return;
    const timer = setTimeout(() => resetSocket(socket), HEADER_TIMEOUT_MS);
    const onReadable = (): void => {
      const header = socket.read(HEADER_BYTES) as Buffer | null;
      if (!header) return;
      clearTimeout(timer);
      socket.off('readable', onReadable).pause();
      if (header.length === HEADER_BYTES && timingSafeEqual(header.subarray(0, TOKEN_BYTES), token))
        accept(header.readUInt32BE(TOKEN_BYTES), socket);
      else resetSocket(socket);
    };
    socket.on('readable', onReadable).once('close', () => clearTimeout(timer));
  });
  await once(server.listen({ host: LOOPBACK, port: 0, backlog: 4096 }), 'listening');
  server.on('error', () => undefined).unref();
  return { port: (server.address() as AddressInfo).port, token: token.toString('hex') };
}

export async function connectForHandoff({ port, token }: HandoffAddress, leaseId: number): Promise<Socket> {
  const socket = connect({ host: LOOPBACK, port, allowHalfOpen: true, noDelay: true }).pause();
  await once(socket, 'connect');
  const header = Buffer.concat([Buffer.from(token, 'hex')], HEADER_BYTES);
  header.writeUInt32BE(leaseId, TOKEN_BYTES);
  socket.on('error', () => undefined).write(header);
  return socket;
}
