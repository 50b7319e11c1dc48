import type { Attempt } from '../../../dial/attempt.ts';
import { LIMITS } from '../../../model/limits.ts';
import { printableLines } from '../../../system/printable.ts';
import type { Algorithms } from '../algorithms.ts';
import type { SshMessage, Prompt, SshClient } from '../client.ts';
import { KeyError } from '../keys/key-text.ts';
import {
  certificateName,
  isCertificateName,
  keyTypeOf,
  plainName,
  type PublicKey,
} from '../keys/public-key.ts';
import { rsaBitsOf } from '../keys/rsa-size.ts';
import type { SshSpec } from '../spec.ts';
import type { Sighting } from '../trust/sighting.ts';
import type { Identities, Identity } from './identities.ts';
import { LockedError } from './keyring.ts';
import { becauseOf } from './method-order.ts';
import type { Prompter } from './prompter.ts';
import { hasLink, type ServerWords } from './server-words.ts';
import type { Userauth } from './userauth.ts';

const MAX_PROMPTS = 32;

/** A `further` one follows a method that has passed, so a missing answer is then why the login fails. */
export type Factor = 'first' | 'further';

export interface LoginParts {
  readonly hop: SshSpec;
  readonly connection: SshClient;
  readonly attempt: Attempt;
  readonly identities: Identities;
  readonly algorithms: Algorithms;
  readonly prompter: Prompter;
  readonly words: ServerWords;
  readonly sighting?: Sighting;
}

/** The login methods. Each resolves with the server's last reply, or notes why it gave up. */
export class Methods {
  readonly #parts: LoginParts;
  readonly #userauth: Userauth;

  constructor(parts: LoginParts, userauth: Userauth) {
    this.#parts = parts;
    this.#userauth = userauth;
  }

  async publicKey(identity: Identity): Promise<SshMessage | undefined> {
    const { label, publicKey } = identity;
    const { hop, connection, identities } = this.#parts;
    const { report } = identities;
    const bits = rsaBitsOf(publicKey) ?? Infinity;
    if (bits < hop.requiredRsaBits && !identities.isConfigured(publicKey)) {
      report.skipped(label, `it has ${bits} bits, and RequiredRSASize is ${hop.requiredRsaBits}`, publicKey);
      return undefined;
    }
    const algorithm = await this.#algorithmFor(identity);
    if (algorithm === undefined) return undefined;
    if (!identity.atHand) {
      const reply = await this.#userauth.queryKey(algorithm, publicKey.blob);
      if (reply.kind !== 'key-ok') return reply;
    }
    const hostBound =
      identity.inAgent &&
      connection.server.takesHostBound === true &&
      hop.login.pubkeyAuthentication !== 'unbound';
    try {
      return await this.#userauth.proveKey(algorithm, publicKey.blob, hostBound, (data) =>
        identity.sign(plainName(algorithm), data),
      );
    } catch (error) {
      if (!(error instanceof LockedError || error instanceof KeyError)) throw error;
      report.tried(label, `the server would take it, but ${error.message}`, publicKey);
      if (error instanceof LockedError) report.lacksPassphrase(label, error.message);
      return undefined;
    }
  }

  password(factor: Factor): Promise<SshMessage | undefined> {
    return this.#whileMistyped('password', () => this.#sendPassword(factor));
  }

  /** If ssh_config forbids the method, it serves only to send the password of the settings. */
  keyboardInteractive(factor: Factor, forbiddenBy: string | undefined): Promise<SshMessage | undefined> {
    return this.#whileMistyped('keyboard-interactive', () => this.#answerChallenges(factor, forbiddenBy));
  }

  /** Only a person at a terminal gets another try. */
  async #whileMistyped(
    method: string,
    tryOnce: () => Promise<SshMessage | undefined>,
  ): Promise<SshMessage | undefined> {
    const { prompter } = this.#parts;
    for (;;) {
      const reply = await tryOnce();
      if (reply?.kind === 'failure' && reply.partial) prompter.noteAccepted();
      if (reply?.kind !== 'failure' || !prompter.noteRefused() || !reply.methods.includes(method))
        return reply;
    }
  }

  async #sendPassword(factor: Factor): Promise<SshMessage | undefined> {
    const { prompter, identities, words } = this.#parts;
    const answer = await prompter.password(this.#parts);
    if ('lacking' in answer) {
      identities.report.skipped('password', `none is set, and ${answer.lacking}`);
      if (factor === 'further') identities.report.lacksAnswer('Password:', answer.lacking);
      return undefined;
    }
    const reply = await this.#userauth.password(answer.text);
    if (reply.kind !== 'password-expired') return reply;
    words.hear('instructions', reply.text);
    identities.report.tried('password', 'it has expired; log in with ssh to change it');
    return undefined;
  }

  async #answerChallenges(factor: Factor, forbiddenBy: string | undefined): Promise<SshMessage | undefined> {
    const { hop, prompter, identities, words } = this.#parts;
    const { report } = identities;
    const asked = new Set<string>();
    let reply = await this.#userauth.keyboardInteractive(hop.login.kbdInteractiveDevices);
    // A server that waits for an approval may send any number of challenges with no question.
    while (reply.kind === 'prompts') {
      if (reply.prompts.length > 0) words.questionCame();
      words.hear('instructions', reply.instructions);
      const answers: string[] = [];
      for (const prompt of reply.prompts) {
        const isPassword = prompter.asksForPassword(prompt);
        const question = this.#questionOf(prompt, isPassword);
        // Several menus may end in the same question, but a password that was refused is not sent again.
        const id = isPassword ? question : `${reply.instructions}\n${prompt.prompt}`;
        if (asked.has(id) && prompter.noteRefused()) asked.clear();
        if (asked.has(id) || asked.size === MAX_PROMPTS) {
          report.tried('keyboard-interactive', `refused; it asked "${question}" again`);
          return undefined;
        }
        asked.add(id);
        if (!isPassword && forbiddenBy !== undefined) {
          report.forbidden('keyboard-interactive', `it asks "${question}", and ${becauseOf(forbiddenBy)}`);
          return undefined;
        }
        const answer = await (isPassword
          ? prompter.password(this.#parts)
          : prompter.code(question, this.#parts));
        if ('lacking' in answer) {
          report.skipped('keyboard-interactive', `it asks "${question}", and ${answer.lacking}`);
          if (factor === 'further' || !isPassword) report.lacksAnswer(question, answer.lacking);
          return undefined;
        }
        answers.push(answer.text);
      }
      reply = await this.#userauth.answers(answers);
    }
    return reply;
  }

  /** The last line of a prompt. Any lines before it, such as a menu, are instructions. */
  #questionOf({ prompt }: Prompt, isPassword: boolean): string {
    const { words, attempt } = this.#parts;
    const lines = printableLines(words.withoutSecrets(prompt), LIMITS.serverWordsChars).split('\n');
    const question = lines.pop()?.trim() ?? '';
    words.hear('instructions', lines.join('\n'));
    if (!hasLink(question)) return question;
    // The server's own question for a password is not put to anyone.
    if (isPassword) words.hear('instructions', question);
    else attempt.heard(question);
    return question;
  }

  async #algorithmFor({ label, publicKey }: Identity): Promise<string | undefined> {
    const { algorithms, identities, connection } = this.#parts;
    const allowed = algorithms.publicKey.filter((name) => fits(name, publicKey));
    if (allowed.length === 0) {
      identities.report.skipped(label, 'PubkeyAcceptedAlgorithms does not allow its type', publicKey);
      return undefined;
    }
    if (publicKey.type !== 'ssh-rsa') return allowed[0];

    if (!connection.server.signatureAlgorithms) await this.#userauth.serviceAccepted();
    const { software = '', signatureAlgorithms: announced } = connection.server;
    // OpenSSH before 7.8 announces SHA-2, but has no name for it in a certificate's algorithm.
    const sha1Only = publicKey.certificateFields !== undefined && /^OpenSSH_7\.[0-7](?!\d)/.test(software);
    const signatureAlgorithms = sha1Only || !announced ? ['ssh-rsa'] : announced;
    // Some servers take SHA-2 without saying so, which is worth one try.
    const algorithm = allowed.find((name) => signatureAlgorithms.includes(plainName(name)));
    if (algorithm === undefined && signatureAlgorithms.includes('ssh-rsa')) {
      const setting = `PubkeyAcceptedAlgorithms +${publicKey.certificateFields ? certificateName('ssh-rsa') : 'ssh-rsa'}`;
      const hint = `the server may know only SHA-1 for RSA, which "${setting}" in ssh_config allows`;
      identities.report.tried(label, hint);
    }
    return algorithm ?? allowed[0];
  }
}

function fits(algorithm: string, key: PublicKey): boolean {
  return (
    keyTypeOf(algorithm) === key.type &&
    isCertificateName(algorithm) === (key.certificateFields !== undefined)
  );
}
