import type { Attempt } from '../../dial/attempt.ts';
import type { Stream } from '../../dial/link.ts';
import { LIMITS } from '../../model/limits.ts';
import { JumphostError, type Problem } from '../../model/problem.ts';
import { printable } from '../../system/printable.ts';
import { type Algorithms, FAMILIES } from './algorithms.ts';
import { Ended, type OfferedAlgorithms, SshClient } from './client.ts';
import { settingOf, type SshSpec } from './spec.ts';
import type { HostKeyVerdict, Verifier } from './trust/verifier.ts';

/** Enough to tell which other protocol is spoken. */
const SAMPLE_BYTES = 80;

const MISMATCHES = [
  { phrase: 'key exchange', offered: 'kex', family: 'kex' },
  { phrase: 'host key', offered: 'serverHostKey', family: 'hostKey' },
  { phrase: 'cipher', offered: 'cipher', family: 'ciphers' },
  { phrase: 'MAC', offered: 'hmac', family: 'macs' },
] as const;

/** The key exchanges of one connection, the first and every later one, each with its host key judged. */
export class Handshake {
  readonly connection: SshClient;
  readonly #hop: SshSpec;
  #firstBytes = Buffer.alloc(0);
  #first: HostKeyVerdict | undefined;
  #latest: HostKeyVerdict | undefined;

  constructor(stream: Stream, hop: SshSpec, algorithms: Algorithms, verifier: Verifier) {
    this.#hop = hop;
    this.connection = new SshClient(stream, hop, algorithms, (blob) => {
      const firstKey = this.#first?.key;
      this.#latest = firstKey ? verifier.judgeRekey(blob, firstKey) : verifier.judge(blob);
      this.#first ??= this.#latest;
      return this.#latest.kind !== 'refused';
    });
    if (stream.diagnosis?.mayHoldSecrets) return;
    const keepFirstBytes = (chunk: Buffer): void => {
      if (this.connection.server.software !== undefined) stream.off('data', keepFirstBytes);
      else this.#firstBytes = Buffer.concat([this.#firstBytes, chunk]).subarray(0, LIMITS.serverWordsChars);
    };
    stream.on('data', keepFirstBytes);
  }

  /** Set if a host key is why the connection ended. */
  get refusal(): Problem | undefined {
    return this.#latest?.kind === 'refused' ? this.#latest.problem : undefined;
  }

  /** A key that is not refused has by then also been proved to be the server's. Throws Ended. */
  async verdict(attempt: Attempt): Promise<HostKeyVerdict> {
    try {
      await attempt.until(this.connection.next());
    } catch (error) {
      if (!(error instanceof Ended) || this.#first?.kind !== 'refused') throw error;
    }
    if (!this.#first) throw new Ended('protocol', 'it showed no host key');
    return this.#first;
  }

  timeoutProblem(): Problem {
    const { software } = this.connection.server;
    let cause = 'The connection was made, but no SSH greeting arrived in time.';
    if (software !== undefined) cause = `The server (${software}) did not finish the key exchange in time.`;
    else cause += this.#quoteFirstBytes();
    const remedy =
      'Check that an SSH server listens on this port. Raise connect_timeout if it is still booting.';
    return {
      code: 'handshake',
      stage: 'connect',
      cause,
      remedy,
      bastionSetting: settingOf(this.#hop, 'hostname'),
    };
  }

  failure({ kind, message }: Ended): JumphostError {
    const { software, offer } = this.connection.server;
    const problem = {
      code: 'handshake',
      stage: 'connect',
      bastionSetting: settingOf(this.#hop, 'hostname'),
    } as const;
    const mismatch = kind === 'protocol' && offer && explainMismatch(message, offer);
    if (mismatch) return new JumphostError({ ...problem, ...mismatch });
    if (software !== undefined) {
      return new JumphostError({
        ...problem,
        cause: `The key exchange with the server (${software}) broke off: ${message}.`,
        remedy: "The server's log may say why. Check also for a firewall that inspects SSH.",
        transient: kind !== 'protocol',
      });
    }
    return new JumphostError({
      ...problem,
      cause: `No SSH greeting arrived: ${message}.${this.#quoteFirstBytes()}`,
      remedy:
        'Check that an SSH server listens on this port. One that is starting, or is turning clients away ' +
        '(MaxStartups, PerSourcePenalties, fail2ban), also does this.',
      transient: kind !== 'protocol' && !this.#speaksHttp,
    });
  }

  get #speaksHttp(): boolean {
    return this.#firstBytes.toString('latin1', 0, 5) === 'HTTP/';
  }

  /** A server that turns a client away may say why in plain text. */
  #quoteFirstBytes(): string {
    const text = this.#firstBytes.toString();
    const isMessage = !this.#speaksHttp && !/[\0\uFFFD]/.test(text);
    const quote = isMessage
      ? printable(text, LIMITS.serverWordsChars)
      : printable(this.#firstBytes.toString('latin1', 0, SAMPLE_BYTES));
    return quote && ` It sent "${quote}".`;
  }
}

function explainMismatch(
  message: string,
  offer: OfferedAlgorithms,
): Pick<Problem, 'cause' | 'remedy'> | undefined {
  const mismatch = MISMATCHES.find(
    ({ phrase }) => message.startsWith('no matching') && message.includes(phrase),
  );
  if (!mismatch) return undefined;
  const { keyword, supported } = FAMILIES[mismatch.family];
  const offered = offer[mismatch.offered].filter((name) => !/^(ext-info|kex-strict)-/.test(name));
  const usable = offered.find((name) => supported.includes(name));
  return {
    cause: `No ${mismatch.phrase} algorithm suits both sides. The server offers: ${printable(offered.join(', '), 1000)}.`,
    remedy:
      usable === undefined
        ? `Enable one of these on the server: ${FAMILIES[mismatch.family].defaults.filter((name) => supported.includes(name)).join(', ')}.`
        : `Enable a current algorithm on the server, or put "${keyword} +${usable}" for this host in ssh_config.`,
  };
}
