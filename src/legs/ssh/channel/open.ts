import type { Attempt } from '../../../dial/attempt.ts';
import { formatTarget, type Target } from '../../../model/address.ts';
import { formatDuration } from '../../../model/duration.ts';
import { LIMITS } from '../../../model/limits.ts';
import { JumphostError, type Problem } from '../../../model/problem.ts';
import { printable } from '../../../system/printable.ts';
import { type Channels, REFUSAL, type ChannelRefusal } from './channels.ts';
import type { Channel } from './stream.ts';

/** Asks `hop` to connect to `target`. */
export function openChannel(
  channels: Channels,
  target: Target,
  hop: string,
  attempt: Attempt,
): Promise<Channel> {
  const { ended } = attempt;
  return new Promise((resolve, reject) => {
    ended.throwIfAborted();
    const channel = channels.ask(target, (failure) => {
      ended.removeEventListener('abort', giveUp);
      if (failure) reject(new JumphostError({ ...explain(failure, target, hop), hop, stage: 'forward' }));
      else resolve(channel);
    });
    const giveUp = (): void => {
      channel.destroy();
      reject(ended.reason as Error);
    };
    ended.addEventListener('abort', giveUp);
    attempt.waitFor(() => unansweredProblem(target, hop, attempt.limitMs));
  });
}

function explain(failure: ChannelRefusal | 'lost', target: Target, hop: string): Problem {
  const name = formatTarget(target);
  const isSocket = 'socketPath' in target;
  if (failure === 'lost') {
    return {
      code: 'connection-lost',
      cause: `The connection to ${hop} ended while it was asked to forward to ${name}.`,
      remedy: 'Check the network path to the bastion, and its sshd log.',
      transient: true,
    };
  }
  const words = printable(failure.words, LIMITS.serverWordsChars);
  if (failure.reason === REFUSAL.prohibited || failure.reason === REFUSAL.unknownChannelType) {
    const options = isSocket ? 'AllowStreamLocalForwarding' : 'AllowTcpForwarding and PermitOpen';
    // OpenSSH's own reason says nothing.
    const quote = words === '' || words === 'open failed' ? '' : ` It said: "${words}"`;
    return {
      code: 'forwarding-refused',
      cause: `Logged in to ${hop}, but it may not forward to ${name}.${quote}`,
      remedy: `Check ${options} in its sshd_config, and the key's options in authorized_keys.`,
      tunnelSetting: 'target',
    };
  }
  return {
    code: 'target-unreachable',
    cause: `Logged in to ${hop}, but it could not connect to ${name}: ${words || 'it gave no reason'}.`,
    remedy: isSocket
      ? 'Check that the socket exists on the bastion, that this user may open it, and that ' +
        'AllowStreamLocalForwarding and AllowTcpForwarding in its sshd_config permit it.'
      : 'Check the name and port as the bastion sees them, that the service is running, and that its ' +
        'firewall or security group admits the bastion.',
    tunnelSetting: 'target',
    transient: true,
    // SSH has one code for every failed connection; only the server's words tell them apart.
    connectionRefused: /connection refused/i.test(failure.words),
  };
}

export function unansweredProblem(target: Target, hop: string, waitedMs: number): Problem {
  return {
    code: 'target-unreachable',
    cause: `Logged in to ${hop}, but it had not connected to ${formatTarget(target)} after ${formatDuration(waitedMs)}.`,
    remedy:
      "Check that the target's firewall or security group admits the bastion, and that the bastion still " +
      'answers. If the target is still booting, raise connect_timeout.',
    hop,
    stage: 'forward',
    tunnelSetting: 'target',
    transient: true,
  };
}
