import type { Socket } from 'node:net';
import { type Address, formatAddress } from '../../model/address.ts';
import { allowList } from '../../model/allow-list.ts';
import { LIMITS } from '../../model/limits.ts';
import { JumphostError, problemOf } from '../../model/problem.ts';
import type { Cancellation } from '../../net/cancellation.ts';
import { HttpExchange } from './http-exchange.ts';
import type { Behaviour, TunnelContext } from './kind.ts';
import { type Greeting, type ProxyReply, parseGreeting, replyFor } from './proxy-greeting.ts';

const FAREWELL_MS = 1000;

type CompleteGreeting = Greeting & { state: 'complete' };

/**
 * Answers the greeting as it arrives, and leaves the socket paused with what followed it put back. `left`: the client
 * went away at once or after a good start, as one does that only tries the port.
 */
function readGreeting(socket: Socket): Promise<CompleteGreeting | 'bad' | 'left'> {
  return new Promise((resolve) => {
    let received = Buffer.alloc(0);
    let answered = 0;
    const finish = (greeting: CompleteGreeting | 'bad' | 'left'): void => {
      clearTimeout(deadline);
      socket.pause().off('data', onData).off('end', giveUp).off('close', giveUp);
      if (typeof greeting === 'object' && greeting.length < received.length)
        socket.unshift(received.subarray(greeting.length));
      resolve(greeting);
    };
    const giveUp = (): void => finish(received.length === 0 || answered > 0 ? 'left' : 'bad');
    const onData = (chunk: Buffer): void => {
      received = Buffer.concat([received, chunk]);
      const greeting = parseGreeting(received);
      if (greeting.answer.length > answered) socket.write(greeting.answer.subarray(answered));
      answered = greeting.answer.length;
      if (greeting.state !== 'incomplete') finish(greeting.state === 'complete' ? greeting : 'bad');
    };
    const deadline = setTimeout(giveUp, LIMITS.proxyGreetingMs);
    socket.on('data', onData).once('end', giveUp).once('close', giveUp).resume();
  });
}

/** Closing with unread input would reset the connection, and the client might never see the reply. */
function sayFarewell(socket: Socket): void {
  if (socket.destroyed) return;
  const timer = setTimeout(() => socket.destroy(), FAREWELL_MS);
  socket.once('close', () => clearTimeout(timer));
  socket.resume().end();
}

function notAllowed(target: Address): JumphostError {
  return new JumphostError({
    code: 'target-not-allowed',
    stage: 'forward',
    cause: `A client of the proxy asked for ${formatAddress(target)}.`,
    remedy: 'If that is right, add it to `allow`: a host pattern for a name, or a CIDR for an address.',
  });
}

function badGreeting(): JumphostError {
  return new JumphostError({
    code: 'bad-greeting',
    stage: 'forward',
    cause:
      'A client sent neither SOCKS5 without a password, nor HTTP CONNECT, nor a request for an `http://` URL.',
    remedy: 'Give the client `socks5_url` or `http_url` as its proxy, and not as the address of its server.',
  });
}

function outcomeOf(error: unknown): ProxyReply {
  const { code, connectionRefused } = problemOf(error);
  if (code === 'target-not-allowed' || code === 'forwarding-refused') return 'not-allowed';
  if (code === 'target-unreachable' || code === 'direct-unreachable')
    return connectionRefused ? 'refused' : 'unreachable';
  return 'no-bastion';
}

export function openSocks(allow: readonly string[] | null, context: TunnelContext): Behaviour {
  const { session, timeoutMs } = context;
  const isAllowed = allowList(allow);

  const proxy = async (socket: Socket, signal: Cancellation): Promise<void> => {
    const greeting = await readGreeting(socket);
    if (typeof greeting === 'string') {
      if (greeting === 'bad') context.warn(badGreeting());
      sayFarewell(socket);
      return;
    }
    const { protocol, target, request } = greeting;
    try {
      if (!isAllowed(target.host)) throw notAllowed(target);
      const channel = await session.connect(target, { timeoutMs, signal });
      if (!request) socket.write(replyFor(protocol, 'connected'));
      await context.relay(socket, request ? new HttpExchange(channel, request) : channel);
    } catch (error) {
      if (signal.aborted) return;
      context.warn(error);
      socket.write(replyFor(protocol, outcomeOf(error)));
      sayFarewell(socket);
    }
  };

  return { handle: proxy, ready: (wait) => session.ready(wait) };
}
