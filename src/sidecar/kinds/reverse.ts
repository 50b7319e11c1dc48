import { once } from 'node:events';
import { connect } from 'node:net';
import { type Address, formatAddress } from '../../model/address.ts';
import { errnoOf, JumphostError, messageOf } from '../../model/problem.ts';
import type { Stream } from '../../dial/link.ts';
import type { Behaviour, TunnelContext } from './kind.ts';

function unreachable(service: Address, error: unknown): JumphostError {
  return new JumphostError({
    code: 'service-unreachable',
    stage: 'forward',
    tunnelSetting: 'port',
    cause: `A connection came from the bastion for ${formatAddress(service)}: ${errnoOf(error) ?? messageOf(error)}.`,
    remedy: 'Start the service on this machine, or correct `hostname` and `port`.',
  });
}

export function openReverse(service: Address, context: TunnelContext): Behaviour {
  const { session, listenAddress, timeoutMs } = context;
  const closing = new AbortController();

  const accept = (stream: Stream): void => {
    const socket = connect({ ...service, allowHalfOpen: true, noDelay: true }).pause();
    const drop = (): void => void stream.destroy();
    socket.once('close', drop);
    context.serve(socket, async (_, { signal }) => {
      await once(socket, 'connect', { signal }).catch((error: unknown) => {
        throw unreachable(service, error);
      });
      socket.off('close', drop);
      await context.relay(socket, stream);
    });
  };

  // One attempt serves all who wait, and goes on when a short wait gives up.
  let listening: ReturnType<typeof session.listen> | undefined;
  const listen = (): ReturnType<typeof session.listen> => {
    if (listening) return listening;
    listening = session.listen(listenAddress, accept, { timeoutMs, signal: closing.signal });
    listening.catch(() => (listening = undefined));
    return listening;
  };

  return {
    async ready(wait) {
      const attempt = listen();
      await session.ready(wait);
      await attempt;
    },
    async close() {
      const attempt = listening?.catch(() => undefined);
      closing.abort();
      await (await attempt)?.close();
    },
  };
}
