import { createServer, type Server, type Socket } from 'node:net';
import { type Address, formatAddress } from '../../model/address.ts';
import { errnoOf, JumphostError, messageOf } from '../../model/problem.ts';
import { addressesOf, LOOPBACK } from '../../model/tunnel.ts';

const BACKLOG = 4096;

export class PortTaken extends Error {}

function serverFor(accept: (socket: Socket) => void): Server {
  return createServer({ allowHalfOpen: true, pauseOnConnect: true, noDelay: true }, accept);
}

export function listenOnDescriptor(descriptor: number, accept: (socket: Socket) => void): Server {
  return serverFor(accept)
    .on('error', () => undefined)
    .listen({ fd: descriptor }, BACKLOG);
}

function bind(address: Address, accept: (socket: Socket) => void): Promise<Server> {
  const server = serverFor(accept);
  return new Promise((resolve, reject) => {
    // The listener stays: a later error is one failed accept, which costs that connection only.
    server.on('error', reject).listen({ ...address, backlog: BACKLOG }, () => resolve(server));
  });
}

function explain(error: unknown, address: Address): Error {
  const errno = errnoOf(error);
  // Windows answers EACCES for the ranges that it reserves.
  if (errno === 'EADDRINUSE' || (errno === 'EACCES' && process.platform === 'win32')) return new PortTaken();
  const privileged = errno === 'EACCES';
  return new JumphostError({
    code: 'cannot-listen',
    stage: 'listen',
    tunnelSetting: privileged ? 'local_port' : 'local_host',
    cause: `Cannot listen on ${formatAddress(address)}: ${messageOf(error)}.`,
    remedy: privileged
      ? 'Ports below 1024 need privileges. Set a higher `local_port`, or none.'
      : "Check that `local_host` is one of this machine's addresses, and the limit on open files.",
  });
}

/**
 * Only Linux refuses to listen on every address while another program has the port on one of them. macOS and
 * Windows allow it, and give that program the connections. So there, loopback is tried first.
 */
async function checkLoopback({ host, port }: Address): Promise<void> {
  if (process.platform === 'linux' || (host !== '0.0.0.0' && host !== '::')) return;
  for (const server of await listenLocally({ host: LOOPBACK, port }, (socket) => socket.destroy()))
    server.close();
}

/** Listens on all addresses of a local host or on none. */
export async function listenLocally(
  { host, port }: Address,
  accept: (socket: Socket) => void,
): Promise<Server[]> {
  await checkLoopback({ host, port });
  const servers: Server[] = [];
  for (const address of addressesOf(host)) {
    try {
      servers.push(await bind({ host: address, port }, accept));
    } catch (error) {
      const noIpv6 = servers.length > 0 && ['EADDRNOTAVAIL', 'EAFNOSUPPORT'].includes(errnoOf(error) ?? '');
      if (noIpv6) continue;
      for (const server of servers) server.close();
      throw explain(error, { host: address, port });
    }
  }
  return servers;
}
