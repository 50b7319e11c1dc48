import { formatDuration } from '../../model/duration.ts';
import { LIMITS } from '../../model/limits.ts';
import type { Problem } from '../../model/problem.ts';

/** What can go wrong with one session, in its own names. */
export class SessionProblems {
  readonly #instance: string;
  readonly #target: string;
  readonly #hop: string;

  constructor(instance: string, target: string, hop: string) {
    this.#instance = instance;
    this.#target = target;
    this.#hop = hop;
  }

  dialFailed(): Problem {
    return this.#ofTarget(`${this.#instance} could not connect to ${this.#target}.`);
  }

  unknownName(): Problem {
    return this.#ofTarget(`${this.#instance} found no address for ${this.#target}: no such host.`);
  }

  silentTarget(): Problem {
    return this.#ofTarget(`${this.#instance} got no answer from ${this.#target} in time.`);
  }

  lost(why: string): Problem {
    return {
      code: 'ssm-session',
      stage: 'forward',
      hop: this.#hop,
      cause: `${this.#session} ended: ${why}.`,
      remedy:
        "Connections that were in flight are cut, and the next one starts a new session. If it recurs, check the agent's " +
        "log, and the account's limit on the length of a session.",
      transient: true,
    };
  }

  /** It ended before it could be used, and for no reason that waiting would mend. */
  unusable(why: string, remedy: string): Problem {
    return {
      code: 'ssm-session',
      stage: 'connect',
      hop: this.#hop,
      cause: `${this.#session} cannot be used: ${why}.`,
      remedy,
    };
  }

  notStarted(why: string): Problem {
    return { ...this.unusable(why, 'Check that the agent is running, and read its log.'), transient: true };
  }

  damaged(fault: string): Problem {
    return this.unusable(`a message from AWS ${fault}`, 'Check for a proxy that alters WebSockets.');
  }

  stalled(): Problem {
    return {
      code: 'limit',
      hop: this.#hop,
      cause:
        `A client of ${this.#target} stopped reading, and held up the other connections of its SSM session for ` +
        `${formatDuration(LIMITS.ssmStallMs)}. Its connection was reset.`,
      remedy: 'Use `jumphost_ssh` inside `aws_ssm`, where a connection can wait without stopping the others.',
    };
  }

  get #session(): string {
    return `The SSM session through ${this.#instance} to ${this.#target}`;
  }

  #ofTarget(cause: string): Problem {
    return {
      code: 'target-unreachable',
      stage: 'forward',
      hop: this.#hop,
      cause,
      remedy:
        "Check the name and the port as the instance sees them, and that the target's security group admits the " +
        "instance. The agent's log has the reason.",
      tunnelSetting: 'target',
      transient: true,
    };
  }
}
