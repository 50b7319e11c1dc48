import { Socket } from 'node:net';
import type { Attempt } from '../../dial/attempt.ts';
import type { Leg, LegContext } from '../../dial/leg.ts';
import type { Link, Stream } from '../../dial/link.ts';
import { Session } from '../../dial/session.ts';
import { formatTarget, type Target } from '../../model/address.ts';
import type { Problem } from '../../model/problem.ts';
import { bastionRouteOf, type DirectSpec, isOnlyOnBastion } from './spec.ts';

export function directLeg(spec: DirectSpec, context: LegContext): Leg {
  let session: Session | undefined;
  const throughBastion = (target: Target, attempt: Attempt): Promise<Stream> => {
    const route = bastionRouteOf(spec);
    session ??= new Session(route, context.dialerFor(route), context);
    attempt.waitFor(() => ({
      code: 'unreachable',
      cause: `${formatTarget(target)} exists only on the bastion, which did not connect to it in time.`,
      remedy: 'Run `jumphost check` for the bastion, with JUMPHOST_DIRECT=false.',
    }));
    return session.connect(target, { timeoutMs: attempt.limitMs, signal: attempt.signal });
  };
  const linkOver = (below: Link): Link => ({
    name: context.hop,
    connect: async (target, attempt) =>
      isOnlyOnBastion(target) ? throughBastion(target, attempt) : connectHere(below, target, attempt),
    close: async () => session?.disconnect(),
  });
  return {
    establish: (below) => Promise.resolve(linkOver(below)),
    forgetFailures: () => session?.forgetFailure(),
  };
}

async function connectHere(below: Link, target: Target, attempt: Attempt): Promise<Stream> {
  const reword = (problem: Problem): Problem => ({
    ...problem,
    code: 'direct-unreachable',
    stage: 'forward',
    tunnelSetting: 'target',
    remedy:
      '`direct` or JUMPHOST_DIRECT is on, so no bastion was used. Turn it off if this machine is outside the ' +
      "network. Otherwise check the target's name and port, and that its firewall admits this machine.",
  });
  const stream = await attempt.part({ reword }, (part) => below.connect(target, part));
  stream.allowHalfOpen = true;
  return stream instanceof Socket ? resetUnlessEnded(stream) : stream;
}

/** Node closes a destroyed socket in the ordinary way, and the target would take a part for the whole. */
function resetUnlessEnded(socket: Socket): Socket {
  const destroy = socket.destroy.bind(socket);
  socket.destroy = (error): Socket => {
    socket.destroy = destroy;
    // libuv cannot reset a socket that is shutting down, which has handed over all of its bytes.
    const isWhole = socket.writableEnded && socket.writableLength === 0;
    return error || isWhole || socket.bytesWritten === 0 ? destroy(error) : socket.resetAndDestroy();
  };
  return socket;
}
