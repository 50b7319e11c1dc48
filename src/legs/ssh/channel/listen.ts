import type { Binding } from '../../../dial/link.ts';
import { type Address, formatAddress } from '../../../model/address.ts';
import { JumphostError, type Problem } from '../../../model/problem.ts';
import { abortable } from '../../../net/deadline.ts';
import type { SshClient } from '../client.ts';
import type { Channel } from './stream.ts';

/** How long closing waits for a bastion that may be frozen. */
export const CANCEL_MS = 2000;

/** Asks `hop` to listen for us. When `signal` aborts, it rejects with the signal's reason. */
export async function listenOnServer(
  connection: SshClient,
  address: Address,
  hop: string,
  accept: (channel: Channel) => void,
  signal: AbortSignal,
): Promise<Binding> {
  const binding = requestBinding(connection, address, hop, accept);
  try {
    return await abortable(binding, signal);
  } catch (error) {
    binding.then((late) => late.close()).catch(() => undefined);
    throw error;
  }
}

function requestBinding(
  { client, channels }: SshClient,
  address: Address,
  hop: string,
  accept: (channel: Channel) => void,
): Promise<Binding> {
  const cancel = async (): Promise<void> => {
    const cancelled = new Promise((resolve) => client.unforwardIn(address.host, address.port, resolve));
    await abortable(cancelled, AbortSignal.timeout(CANCEL_MS)).catch(() => undefined);
  };
  return new Promise<Binding>((resolve, reject) => {
    const askedAt = performance.now();
    client.forwardIn(address.host, address.port, (error) => {
      if (error) {
        reject(error);
        return;
      }
      channels.noteRoundTrip(performance.now() - askedAt);
      const stopAccepting = channels.acceptFrom(address, accept);
      resolve({ close: () => cancel().then(stopAccepting) });
    });
  }).catch((error: unknown) => {
    throw new JumphostError({ ...explain(error, address, hop), hop, stage: 'listen' });
  });
}

function explain(error: unknown, address: Address, hop: string): Problem {
  if (!(error instanceof Error && error.message.startsWith('Unable to bind'))) {
    return {
      code: 'connection-lost',
      cause: `The connection to ${hop} ended while it was asked to listen on ${formatAddress(address)}.`,
      remedy: 'Check the network path to the bastion, and its sshd log.',
      transient: true,
    };
  }
  return listenRefusedProblem(address, hop);
}

export function listenRefusedProblem(address: Address, hop: string): Problem {
  return {
    code: 'remote-listen-refused',
    stage: 'listen',
    hop,
    cause: `Logged in to ${hop}, but it would not listen on ${formatAddress(address)}.`,
    remedy:
      'Check that the port is free there, and AllowTcpForwarding, PermitListen and GatewayPorts in its ' +
      'sshd_config. Ports below 1024 need root. ClientAliveInterval makes sshd free the port of a lost connection.',
    tunnelSetting: 'remote_port',
  };
}
