import { JumphostError, type Problem } from '../../../model/problem.ts';
import type { Route } from '../../../model/route.ts';
import { Ended, type SshMessage } from '../client.ts';
import type { PublicKey } from '../keys/public-key.ts';
import { formatHop } from '../spec.ts';
import { becauseOf, type LoginMethod, orderMethods } from './method-order.ts';
import { type Factor, type LoginParts, Methods } from './methods.ts';
import { describeIdentity } from './report.ts';
import { ServerWords } from './server-words.ts';
import { Userauth } from './userauth.ts';

/** More methods in a row than any server asks for. */
const MAX_STEPS = 8;

/** Servers known to take a request right behind the service request, and without a `none` before it. */
const EAGER_SERVERS = /^(OpenSSH|dropbear)/;

type MethodResult = 'success' | 'partial' | 'refused';

/** Resolves with the credentials that were used. Any problem ends with what the server said. */
export async function logIn(parts: Omit<LoginParts, 'words'>, { retryLogin }: Route): Promise<string> {
  const words = new ServerWords(formatHop(parts.hop), parts.prompter.person, parts.attempt);
  const reword = (problem: Problem): Problem => ({ ...problem, cause: problem.cause + words.transcript });
  try {
    return await parts.attempt.part({ reword }, (attempt) =>
      new LoginExchange({ ...parts, attempt, words }).run(retryLogin),
    );
  } finally {
    words.close();
  }
}

/** Works through the methods that the server offers until it is satisfied. */
class LoginExchange {
  readonly #parts: LoginParts;
  readonly #userauth: Userauth;
  readonly #methods: Methods;
  readonly #order: readonly LoginMethod[];
  /** The credentials that the server has accepted so far. */
  readonly #passed: string[] = [];
  readonly #passedKeys: string[] = [];
  #offered: readonly string[] | undefined;
  #sawRefusal = false;

  constructor(parts: LoginParts) {
    const { connection, hop, attempt, identities, words } = parts;
    const { report } = identities;
    const onTimeout = (): Problem => (words.holdLink ? report.approvalTimeout() : report.serverTimeout());
    this.#parts = parts;
    this.#order = orderMethods(hop.login);
    this.#userauth = new Userauth({ connection, username: hop.username, attempt, words, onTimeout });
    this.#methods = new Methods(parts, this.#userauth);
  }

  async run(retryLogin: boolean): Promise<string> {
    const { identities, prompter, words } = this.#parts;
    prompter.beginLogin();
    let ending: Ended | undefined;
    try {
      if (await this.#steps()) return this.#passed.join(', then ') || 'no credential was needed';
    } catch (error) {
      if (!(error instanceof Ended)) throw error;
      ending = new Ended(error.kind, words.withoutSecrets(error.message));
    }
    // A retry must not pester a person, or spend their one-time codes.
    const askedPerson = prompter.hasAskedPerson || (words.wereShown && words.holdLink);
    if (ending?.kind === 'closed' && !this.#sawRefusal) {
      throw new JumphostError({
        code: 'connection-lost',
        stage: 'login',
        cause: `The login broke off: ${ending.message}.`,
        remedy: 'The server may be restarting, or its LoginGraceTime may have run out. Its log says which.',
        transient: !askedPerson,
      });
    }
    const facts = { methods: this.#offered ?? [], ending: ending?.message };
    throw new JumphostError(identities.report.failure({ ...facts, mayRetry: retryLogin && !askedPerson }));
  }

  async #steps(): Promise<boolean> {
    const { connection, hop, identities } = this.#parts;
    const eager = EAGER_SERVERS.test(connection.server.software ?? '');
    if (!eager) await this.#userauth.serviceAccepted();
    const startsWithKey = eager && identities.hasChosenKey && this.#order[0]?.name === 'publickey';
    if (!startsWithKey && (await this.#askForMethods())) return true;

    let outcome: MethodResult = 'partial';
    for (let step = 0; step < MAX_STEPS && outcome === 'partial'; step++) outcome = await this.#step();
    if (outcome === 'success') return true;
    // An account with an empty password is let in by the request that was skipped.
    const mayBeOpen = startsWithKey && this.#offers('password') && hop.login.password === undefined;
    return mayBeOpen && this.#passed.length === 0 && this.#askForMethods();
  }

  /** True if the server wants no credential at all. */
  async #askForMethods(): Promise<boolean> {
    const reply = await this.#userauth.none();
    if (reply.kind === 'failure') this.#offered = reply.methods;
    return reply.kind === 'success';
  }

  async #step(): Promise<MethodResult> {
    const { hop, identities } = this.#parts;
    const factor = this.#passed.length > 0 ? 'further' : 'first';
    for (const method of this.#order) {
      const outcome = await (method.name === 'publickey'
        ? this.#tryKeys(method)
        : this.#tryAnswers(method, factor));
      if (outcome !== 'refused') return outcome;
      if (!this.#offered && (await this.#askForMethods())) return 'success';
    }
    if (factor === 'further') return 'refused';
    if (!this.#offers('publickey')) identities.report.skipped('keys', 'the server does not ask for one');
    if (
      hop.login.password !== undefined &&
      !this.#offers('password') &&
      !this.#offers('keyboard-interactive')
    ) {
      identities.report.skipped('password', 'the server does not offer that method');
    }
    return 'refused';
  }

  async #tryAnswers({ name, forbiddenBy }: LoginMethod, factor: Factor): Promise<MethodResult> {
    const { hop, identities } = this.#parts;
    if (!this.#offers(name)) return 'refused';
    if (forbiddenBy !== undefined && hop.login.password === undefined) {
      identities.report.forbidden(name, becauseOf(forbiddenBy));
      return 'refused';
    }
    const reply = await (name === 'password'
      ? this.#methods.password(factor)
      : this.#methods.keyboardInteractive(factor, forbiddenBy));
    const outcome = this.#outcomeOf(reply, name);
    if (reply && outcome === 'refused') identities.report.tried(name, 'refused');
    return outcome;
  }

  async #tryKeys({ forbiddenBy }: LoginMethod): Promise<MethodResult> {
    const { hop, identities, attempt, connection } = this.#parts;
    const { agentConfigured } = hop.login;
    const tried = new Set(this.#passedKeys);
    if (!this.#offers('publickey')) return 'refused';
    if (forbiddenBy !== undefined && !agentConfigured && !identities.isConfigured()) {
      identities.report.forbidden('keys', becauseOf(forbiddenBy));
      return 'refused';
    }
    for await (const identity of identities.inOrder({ attempt, session: connection.session })) {
      const { label, publicKey } = identity;
      if (
        forbiddenBy !== undefined &&
        !(agentConfigured && identity.inAgent) &&
        !identities.isConfigured(publicKey)
      ) {
        identities.report.forbidden(describeIdentity(label, publicKey), becauseOf(forbiddenBy));
        continue;
      }
      const id = publicKey.blob.toString('base64');
      if (tried.has(id)) continue;
      tried.add(id);
      const reply = await this.#methods.publicKey(identity).catch((error: unknown) => {
        if (error instanceof Ended)
          identities.report.tried(label, 'the connection ended at this try', publicKey);
        throw error;
      });
      const outcome = this.#outcomeOf(reply, label, publicKey);
      if (outcome !== 'refused') {
        this.#passedKeys.push(id);
        return outcome;
      }
      if (reply) identities.report.refusedKey(label, publicKey);
      if (!this.#offers('publickey')) break;
    }
    return 'refused';
  }

  #offers(method: string): boolean {
    return this.#offered?.includes(method) ?? method === 'publickey';
  }

  #outcomeOf(reply: SshMessage | undefined, label: string, key?: PublicKey): MethodResult {
    if (!reply) return 'refused';
    if (reply.kind === 'failure') this.#offered = reply.methods;
    else if (reply.kind !== 'success') throw new Ended('protocol', 'its answer did not fit the request');
    if (reply.kind === 'failure' && !reply.partial) {
      this.#sawRefusal = true;
      return 'refused';
    }
    this.#passed.push(describeIdentity(label, key));
    this.#parts.identities.report.tried(label, 'accepted, but the server wants more', key);
    return reply.kind === 'success' ? 'success' : 'partial';
  }
}
