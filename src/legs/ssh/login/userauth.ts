import type { Attempt } from '../../../dial/attempt.ts';
import type { Problem } from '../../../model/problem.ts';
import { Ended, type SshMessage, type SshClient } from '../client.ts';
import { strings, uint32 } from '../wire.ts';
import type { ServerWords } from './server-words.ts';

const USERAUTH_REQUEST = 50;
const USERAUTH_INFO_RESPONSE = 61;
const FALSE = Buffer.of(0);
const TRUE = Buffer.of(1);

interface UserauthParts {
  readonly connection: SshClient;
  readonly username: string;
  readonly attempt: Attempt;
  readonly words: ServerWords;
  readonly onTimeout: () => Problem;
}

/** The requests of RFC 4252 and RFC 4256, each resolving with the server's reply. They throw Ended. */
export class Userauth {
  readonly #parts: UserauthParts;
  #serviceAccepted = false;

  constructor(parts: UserauthParts) {
    this.#parts = parts;
  }

  /** By then the server has also sent its signature algorithms, if it ever does. */
  async serviceAccepted(): Promise<void> {
    if (this.#serviceAccepted) return;
    const { kind } = await this.#next();
    if (kind !== 'service-accepted') throw new Ended('protocol', 'it answered a login that was not begun');
    this.#serviceAccepted = true;
  }

  none(): Promise<SshMessage> {
    return this.#send('none', this.#request('none'));
  }

  password(password: string): Promise<SshMessage> {
    return this.#send('password', this.#request('password', FALSE, strings(password)));
  }

  keyboardInteractive(devices = ''): Promise<SshMessage> {
    return this.#send('keyboard-interactive', this.#request('keyboard-interactive', strings('', devices)));
  }

  answers(answers: readonly string[]): Promise<SshMessage> {
    const payload = Buffer.concat([
      Buffer.of(USERAUTH_INFO_RESPONSE),
      uint32(answers.length),
      strings(...answers),
    ]);
    return this.#send('keyboard-interactive', payload);
  }

  queryKey(algorithm: string, key: Buffer): Promise<SshMessage> {
    return this.#send('publickey', this.#request('publickey', FALSE, strings(algorithm, key)));
  }

  /** A host-bound signature also covers the host key, which a forwarded agent insists on for a restricted key. */
  async proveKey(
    algorithm: string,
    key: Buffer,
    hostBound: boolean,
    sign: (data: Buffer) => Promise<Buffer>,
  ): Promise<SshMessage> {
    const { id, hostKey } = this.#parts.connection.session;
    const request = hostBound
      ? this.#request('publickey-hostbound-v00@openssh.com', TRUE, strings(algorithm, key, hostKey))
      : this.#request('publickey', TRUE, strings(algorithm, key));
    const signature = await sign(Buffer.concat([strings(id), request]));
    return this.#send('publickey', Buffer.concat([request, strings(signature)]));
  }

  #request(method: string, ...fields: readonly Buffer[]): Buffer {
    return Buffer.concat([
      Buffer.of(USERAUTH_REQUEST),
      strings(this.#parts.username, 'ssh-connection', method),
      ...fields,
    ]);
  }

  async #send(method: string, payload: Buffer): Promise<SshMessage> {
    this.#parts.attempt.signal.throwIfAborted();
    this.#parts.connection.sendAuth(method, payload);
    await this.serviceAccepted();
    return this.#next();
  }

  async #next(): Promise<SshMessage> {
    const { attempt, connection, words, onTimeout } = this.#parts;
    attempt.waitFor(onTimeout);
    for (;;) {
      const message = await words.showDuring(attempt.until(connection.next()));
      if (message.kind === 'banner') {
        words.hear('banner', message.text);
        continue;
      }
      if (message.kind !== 'prompts') words.loginMovedOn();
      return message;
    }
  }
}
