import type { Attempt } from '../../../dial/attempt.ts';
import { messageOf } from '../../../model/problem.ts';
import type { SshSession } from '../client.ts';
import { KeyError } from '../keys/key-text.ts';
import type { KeyPair } from '../keys/private-key.ts';
import type { PublicKey } from '../keys/public-key.ts';
import { signWith } from '../keys/signature.ts';
import type { SshSpec } from '../spec.ts';
import { type AgentKey, listAgentKeys, signWithAgent } from './agent.ts';
import { loadCertificates, loadKey, type OwnCertificate, type OwnKey } from './key-sources.ts';
import { isWrongPassphrase, type Keyring, LockedError } from './keyring.ts';
import { becauseOf, ruleAgainstAsking } from './method-order.ts';
import { LoginReport } from './report.ts';

const LONGEST_AGENT_WAIT_MS = 10_000;

/** A key or certificate that can be offered. */
export interface Identity {
  readonly label: string;
  readonly publicKey: PublicKey;
  /** Signing troubles nobody, so there is no need to ask first whether the server wants the key. */
  readonly atHand: boolean;
  readonly inAgent: boolean;
  /** Throws LockedError, KeyError or the agent's refusal. */
  sign(algorithm: string, data: Buffer): Promise<Buffer>;
}

type Signer = Pick<Identity, 'atHand' | 'inAgent' | 'sign'>;

/** One login in progress. */
interface LoginAttempt {
  readonly attempt: Attempt;
  readonly session: SshSession;
}

/** What one login may offer, and in which order. */
export class Identities {
  readonly report: LoginReport;
  readonly #hop: SshSpec;
  readonly #keyring: Keyring;
  readonly #agentWaitMs: number;
  readonly #keys: OwnKey[] = [];
  readonly #certificates: OwnCertificate[] = [];
  #agentKeys: Promise<AgentKey[]> | undefined;

  private constructor(hop: SshSpec, keyring: Keyring, connectTimeoutMs: number) {
    this.report = new LoginReport(hop);
    this.#hop = hop;
    this.#keyring = keyring;
    this.#agentWaitMs = Math.min(LONGEST_AGENT_WAIT_MS, connectTimeoutMs / 4);
  }

  /** Reads the files afresh. Throws if something that the user configured cannot be used. */
  static async load(hop: SshSpec, keyring: Keyring, attempt: Attempt): Promise<Identities> {
    const identities = new Identities(hop, keyring, attempt.limitMs);
    const skip = (label: string, reason: string): void => identities.report.skipped(label, reason);
    const loading = { hop, keyring, attempt, skip };
    for (const source of hop.login.keys) {
      const key = await loadKey(source, loading);
      if (key) identities.#keys.push(key);
    }
    if (identities.#keys.length === 0 && hop.login.keys.every(({ origin }) => origin === 'default')) {
      skip("ssh's default key files", 'none of them can be used, and the settings name no key');
    }
    identities.#certificates.push(...(await loadCertificates(loading)));
    return identities;
  }

  /** Whether the user chose a key for this hop. */
  get hasChosenKey(): boolean {
    return this.#keys.some(({ origin }) => origin !== 'default');
  }

  /** Whether HCL or a `JUMPHOST_` variable gives this key, or a certificate for it. Without a key: any. */
  isConfigured(key?: PublicKey): boolean {
    const configured = [...this.#keys, ...this.#certificates].filter(({ origin }) => origin === 'configured');
    // An encrypted PEM key shows its public half only once the keyring has opened it.
    const publicHalfOf = (given: OwnKey | OwnCertificate): PublicKey | undefined =>
      given.publicKey ?? ('text' in given ? this.#keyring.read(given.text).publicKey : undefined);
    return configured.some((given) => !key || publicHalfOf(given)?.plain.equals(key.plain));
  }

  /**
   * Chosen keys, then the agent's, then ssh's default files; a certificate goes before its key. It is lazy,
   * so that a key that works never waits for an agent. An identity may come more than once.
   */
  async *inOrder(loginAttempt: LoginAttempt): AsyncGenerator<Identity> {
    const { attempt } = loginAttempt;
    for (const key of this.#keys) if (key.origin !== 'default') yield* this.#ofOwnKey(key, loginAttempt);

    const held = await this.#askAgents(loginAttempt);
    for (const { label, publicKey, origin } of this.#certificates) {
      const holder = held.find(hasKey(publicKey));
      if (holder && origin !== 'default') yield { label, publicKey, ...this.#byAgent(holder, attempt) };
    }
    for (const key of held) {
      const label = `agent key${key.comment && ` "${key.comment}"`}`;
      if (this.#hop.login.identitiesOnly && !this.#keys.some(hasKey(key.publicKey))) {
        this.report.skipped(label, 'IdentitiesOnly is set', key.publicKey);
        continue;
      }
      const signer = this.#byAgent(key, attempt);
      for (const certificate of this.#certificates.filter(hasKey(key.publicKey)))
        yield { ...certificate, ...signer };
      yield { label, publicKey: key.publicKey, ...signer };
    }

    for (const key of this.#keys) if (key.origin === 'default') yield* this.#ofOwnKey(key, loginAttempt);
    for (const { label, publicKey } of this.#certificates) {
      if (![...this.#keys, ...held].some(hasKey(publicKey))) {
        this.report.skipped(label, 'no private key here belongs to it', publicKey);
      }
    }
  }

  async *#ofOwnKey(key: OwnKey, loginAttempt: LoginAttempt): AsyncGenerator<Identity> {
    const found = await this.#signerFor(key, loginAttempt);
    if (!found) return;
    const { publicKey, ...signer } = found;
    for (const certificate of this.#certificates.filter(hasKey(publicKey)))
      yield { ...certificate, ...signer };
    yield { label: key.label, publicKey, ...signer };
    for (const held of (await this.#askAgents(loginAttempt)).filter(hasKey(publicKey))) {
      const label = `the agent's certificate for ${key.label}`;
      if (held.publicKey.certificateFields)
        yield { label, publicKey: held.publicKey, ...this.#byAgent(held, loginAttempt.attempt) };
    }
  }

  async #signerFor(
    key: OwnKey,
    loginAttempt: LoginAttempt,
  ): Promise<(Signer & { publicKey: PublicKey }) | undefined> {
    const { stored, publicKey, label } = key;
    const { attempt } = loginAttempt;
    if (stored.state === 'open') return { publicKey: stored.publicKey, ...byPair(stored) };
    const held = await this.#askAgents(loginAttempt);
    const holder = publicKey && held.find(hasKey(publicKey));
    if (holder) return { publicKey, ...this.#byAgent(holder, attempt) };

    if (stored.state !== 'encrypted') {
      this.report.unusable(key, whyUnusable(key));
      return undefined;
    }
    if (publicKey) {
      const sign: Signer['sign'] = async (...request) =>
        byPair(await this.#unlock(key, attempt)).sign(...request);
      return { publicKey, atHand: false, inAgent: false, sign };
    }
    try {
      const pair = await this.#unlock(key, attempt);
      return { publicKey: pair.publicKey, ...byPair(pair) };
    } catch (error) {
      if (!(error instanceof LockedError || error instanceof KeyError)) throw error;
      this.report.skipped(label, error.message);
      if (error instanceof LockedError && key.origin !== 'default')
        this.report.lacksPassphrase(label, error.message);
      return undefined;
    }
  }

  async #unlock({ text, label }: OwnKey, attempt: Attempt): Promise<KeyPair> {
    const { passphrase } = this.#hop.login;
    try {
      if (passphrase !== undefined) return await this.#keyring.unlock(text, passphrase, label, attempt);
    } catch (error) {
      // The passphrase may be that of another of ssh_config's keys.
      if (!isWrongPassphrase(error)) throw error;
    }
    const rule = ruleAgainstAsking(this.#hop.login);
    if (rule !== undefined)
      throw new LockedError(`it is encrypted, no passphrase fits, and ${becauseOf(rule)}`);
    return this.#keyring.unlockByAsking(text, label, attempt);
  }

  #byAgent(key: AgentKey, attempt: Attempt): Signer {
    const sign: Signer['sign'] = async (algorithm, data) => {
      attempt.waitFor(() => this.report.agentTimeout(key.agent.path, 'sign'));
      try {
        return await signWithAgent(key, algorithm, data, attempt.signal);
      } catch (error) {
        attempt.signal.throwIfAborted();
        throw new KeyError('unsupported', `the agent did not sign: ${messageOf(error)}`);
      }
    };
    return { atHand: false, inAgent: true, sign };
  }

  #askAgents(loginAttempt: LoginAttempt): Promise<AgentKey[]> {
    return (this.#agentKeys ??= this.#firstAgentsKeys(loginAttempt));
  }

  async #firstAgentsKeys({ attempt, session }: LoginAttempt): Promise<AgentKey[]> {
    const { agents } = this.#hop.login;
    if (agents.length === 0)
      this.report.skipped('the agent', 'SSH_AUTH_SOCK is not set, or the agent is turned off');
    for (const agent of agents) {
      attempt.waitFor(() => this.report.agentTimeout(agent, 'list its keys'));
      try {
        const keys = await listAgentKeys({ path: agent, session }, this.#agentWaitMs, attempt.signal);
        if (keys.length > 0) return keys;
        this.report.skipped(`the agent at ${agent}`, 'it holds no key, or only keys for other hosts');
      } catch (error) {
        attempt.signal.throwIfAborted();
        this.report.skipped(`the agent at ${agent}`, messageOf(error));
      }
    }
    return [];
  }
}

function whyUnusable({ isMissing, stored }: OwnKey): string {
  if (isMissing) return 'it does not exist, and no agent offers the key of the .pub file that is left';
  const what = stored.state === 'fido' ? 'a FIDO key, which works only through an agent' : 'a public key';
  return `it is ${what}, and no agent holds its private half, or none for this host`;
}

function hasKey({ plain }: PublicKey): (holder: { readonly publicKey: PublicKey | undefined }) => boolean {
  return ({ publicKey }) => publicKey?.plain.equals(plain) ?? false;
}

function byPair({ privateKey }: KeyPair): Signer {
  return { atHand: true, inAgent: false, sign: (algorithm, data) => signWith(privateKey, algorithm, data) };
}
