import { lookup } from 'node:dns/promises';
import net from 'node:net';
import type { Duplex } from 'node:stream';
import { type Address, formatAddress } from '../model/address.ts';
import { errnoOf, JumphostError, messageOf } from '../model/problem.ts';
import { abortable } from './deadline.ts';
import { batchWrites } from './batch-writes.ts';

/** The head start of each address over the next, as RFC 8305 recommends. */
const NEXT_ADDRESS_MS = 250;
/** The system repeats a lost SYN ever more rarely, and would miss a host that has just booted. */
const NEXT_ROUND_MS = 3000;
const MOST_PENDING = 16;
const READ_BYTES = 256 * 1024;

const FAILURES: Readonly<Record<string, string>> = {
  ECONNREFUSED: 'the connection was refused',
  ECONNRESET: 'the connection was reset',
  ETIMEDOUT: 'the connection timed out',
  EHOSTUNREACH: 'there is no route to the host',
  ENETUNREACH: 'the network is unreachable',
  EMFILE: 'this process has too many open files',
  ENFILE: 'this machine has too many open files',
  EADDRNOTAVAIL: 'this machine has no address or port to connect from',
  EACCES: 'this machine forbids the connection',
  EPERM: 'this machine forbids the connection',
};

/** Failures in which no packet has left this machine, so the server is not to blame. */
const LOCAL_REMEDIES: Readonly<Record<string, string>> = {
  ENETUNREACH: "Check this machine's network and VPN. An IPv6 address needs a machine with IPv6.",
  EMFILE: 'Raise the limit with `ulimit -n`, or look for a client that does not close its connections.',
  ENFILE: 'Look for a program that does not close its files.',
  EADDRNOTAVAIL: "Check this machine's network. An IPv6 address needs a machine with IPv6.",
  EACCES: "Check this machine's own packet filter and security policy.",
  EPERM: "Check this machine's own packet filter and security policy.",
};

export interface TcpAddress extends Address {
  /** What to look up in place of `host`, and the only family of addresses to use. */
  readonly resolver?: { readonly name: string; readonly family?: 4 | 6 };
}

/** Resolves and connects. When `signal` aborts, it rejects with the signal's reason. */
export async function connectTcp(
  address: TcpAddress,
  signal: AbortSignal,
  onResolved?: () => void,
): Promise<Duplex> {
  signal.throwIfAborted();
  const ips = await abortable(resolveAddresses(address), signal);
  onResolved?.();
  return batchWrites(await connectToFirst(address, ips, signal));
}

async function resolveAddresses({ host, resolver }: TcpAddress): Promise<string[]> {
  const { name = host, family } = resolver ?? {};
  if (net.isIP(host) !== 0) {
    if (family === undefined || family === net.isIP(host)) return [host];
    throw new JumphostError({
      code: 'name-not-found',
      stage: 'resolve',
      cause: `AddressFamily allows only IPv${family}, and ${host} is not such an address.`,
      remedy: 'Change the address, or AddressFamily in ssh_config.',
    });
  }
  const kind = family === undefined ? 'address' : `IPv${family} address, which AddressFamily asks for,`;
  try {
    return [...new Set((await lookup(name, { all: true, family })).map(({ address }) => address))];
  } catch (error) {
    throw new JumphostError({
      code: 'name-not-found',
      stage: 'resolve',
      cause: `This machine found no ${kind} for ${host} (${errnoOf(error) ?? messageOf(error)}).`,
      remedy: 'Check the spelling, and that this machine uses the DNS server or VPN that knows the name.',
      // The record of a bastion that was just created may still be on its way.
      transient: true,
    });
  }
}

/** Node's own `autoSelectFamily` abandons a slow address for the next; here they race. */
async function connectToFirst(address: Address, ips: string[], signal: AbortSignal): Promise<net.Socket> {
  const pending = new Set<net.Socket>();
  const failures = new Map<string, string>();
  let timer: NodeJS.Timeout | undefined;
  let started = 0;

  const race = new Promise<net.Socket>((resolve, reject) => {
    const startNext = (): void => {
      const ip = ips[started++ % ips.length] ?? address.host;
      clearTimeout(timer);
      timer = setTimeout(startNext, started % ips.length === 0 ? NEXT_ROUND_MS : NEXT_ADDRESS_MS);
      if (pending.size >= MOST_PENDING) return;

      const socket = connectWithLargeReads(ip, address.port);
      pending.add(socket);
      socket.once('connect', () => resolve(socket));
      socket.on('error', (error) => {
        if (!pending.delete(socket)) return;
        failures.set(ip, errnoOf(error) ?? error.message);
        if (started < ips.length) startNext();
        else if (failures.size === ips.length) reject(unreachable(address, failures));
      });
    };
    startNext();
  });

  try {
    const winner = await abortable(race, signal);
    pending.delete(winner);
    return winner;
  } finally {
    clearTimeout(timer);
    for (const loser of pending) loser.destroy();
    pending.clear();
  }
}

/** Node's own reads are of 64 KiB, which splits most packets of 32 KiB and a header in two. */
function connectWithLargeReads(host: string, port: number): net.Socket {
  let buffer = Buffer.allocUnsafeSlow(READ_BYTES);
  const callback = (bytes: number): boolean => {
    // One turn may read a whole window. The refills for its start must not wait for its end.
    socket.uncork();
    const filled = buffer.subarray(0, bytes);
    // Readers may keep what they are given: a small read is copied, and a large one gives the buffer away.
    if (bytes < READ_BYTES / 2) return socket.push(Buffer.from(filled));
    buffer = Buffer.allocUnsafeSlow(READ_BYTES);
    return socket.push(filled);
  };
  const socket = net.connect({ host, port, noDelay: true, onread: { buffer: () => buffer, callback } });
  return socket;
}

function unreachable(address: Address, failures: ReadonlyMap<string, string>): JumphostError {
  const reasons = [...failures].map(
    ([ip, code]) => (FAILURES[code] ?? code) + (ip === address.host ? '' : ` (${ip})`),
  );
  const local = [...failures.values()].map((code) => LOCAL_REMEDIES[code]);
  return new JumphostError({
    code: 'unreachable',
    stage: 'connect',
    cause: `Could not connect to ${formatAddress(address)}: ${reasons.join('; ')}.`,
    remedy:
      (local.includes(undefined) ? undefined : local[0]) ??
      'Check the host name and port, that the server is running, and that its firewall or security group ' +
        'admits this machine. If it is still booting, raise connect_timeout.',
    transient: true,
    connectionRefused: [...failures.values()].every((code) => code === 'ECONNREFUSED'),
  });
}
