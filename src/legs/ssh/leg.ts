import type { Attempt } from '../../dial/attempt.ts';
import type { Leg, LegContext } from '../../dial/leg.ts';
import type { Link, Stream } from '../../dial/link.ts';
import { JumphostError, type Problem, type Stage } from '../../model/problem.ts';
import type { TcpAddress } from '../../net/tcp.ts';
import { type Algorithms, chooseAlgorithms } from './algorithms.ts';
import { Ended } from './client.ts';
import { hopAt } from './far-end.ts';
import { Handshake } from './handshake.ts';
import { describeKey, keyTypeOf } from './keys/public-key.ts';
import { sshLink } from './link.ts';
import { Identities } from './login/identities.ts';
import { Keyring } from './login/keyring.ts';
import { logIn } from './login/login.ts';
import { Prompter } from './login/prompter.ts';
import { settingOf, type SshSpec } from './spec.ts';
import { HostTrust } from './trust/host-trust.ts';
import type { Sighting } from './trust/sighting.ts';
import type { FinalVerdict, HostKeyVerdict, PassingVerdict, Verifier } from './trust/verifier.ts';

interface Greeted {
  readonly stream: Stream;
  readonly handshake: Handshake;
  readonly verdict: FinalVerdict;
}

/** Takes one hop through its stages: connect, host key, login. */
export class SshLeg implements Leg {
  readonly #written: SshSpec;
  readonly #context: LegContext;
  readonly #name: string;
  readonly #prompter: Prompter;
  readonly #keyring: Keyring;
  #hop: SshSpec;
  #trust: HostTrust;
  #lastTrustedType: string | undefined;

  constructor(hop: SshSpec, context: LegContext) {
    const { askpass } = context.route;
    this.#written = hop;
    this.#hop = hop;
    this.#context = context;
    this.#name = context.hop;
    this.#prompter = new Prompter(hop, askpass);
    this.#keyring = context.shared(Keyring, () => new Keyring(askpass));
    this.#trust = new HostTrust(hop, context);
    if (hop.configWarning) context.warn({ ...hop.configWarning, hop: this.#name });
  }

  establish(below: Link, attempt: Attempt): Promise<Link> {
    if (below.farEnd) this.#becomeHop(hopAt(this.#written, below.farEnd));
    const remedy = below.farEnd?.key?.remedy;
    const reword = (problem: Problem): Problem =>
      withConfigNotes(
        remedy && problem.code === 'login-refused' ? { ...problem, remedy } : problem,
        this.#hop,
      );
    return attempt.part({ reword }, (part) => this.#establish(below, part));
  }

  #becomeHop(hop: SshSpec): void {
    this.#trust = new HostTrust(hop, this.#context);
    this.#hop = hop;
  }

  async #establish(below: Link, attempt: Attempt): Promise<Link> {
    const hop = this.#hop;
    const { route } = this.#context;
    // Faults in the settings show at once, and not only when the host is up.
    const algorithms = chooseAlgorithms(hop.algorithms);
    const identities = await Identities.load(hop, this.#keyring, attempt);
    const verifier = await this.#trust.verifier(algorithms, attempt);

    const { stream, handshake, verdict } = await this.#findTrustedKey(
      verifier,
      algorithms,
      attempt,
      (offered) => this.#greet(below, attempt, offered, verifier),
    );
    const { connection } = handshake;
    try {
      const sighting = this.#trust.admit(verdict, stream);
      // A host decides whether to ask for the password, so one that is new could let a key in now and ask later.
      if (hop.login.password !== undefined) await sighting?.allowSecret(attempt);
      this.#passedHostKey(attempt, verdict, handshake, sighting);
      const parts = { hop, connection, attempt, identities, algorithms, sighting, prompter: this.#prompter };
      await below.farEnd?.key?.authorize?.(hop.username, attempt);
      this.#passed(attempt, 'login', await attempt.inTurn(() => logIn(parts, route)));
      sighting?.keep();
    } catch (error) {
      stream.destroy();
      throw error;
    }
    const lost = connection.ended.then((ending) => this.#lostProblem(ending, handshake, stream));
    return sshLink({ connection, stream, name: this.#name, lost });
  }

  async #findTrustedKey(
    verifier: Verifier,
    algorithms: Algorithms,
    attempt: Attempt,
    greet: (offered: Algorithms) => Promise<Greeted>,
  ): Promise<Greeted & { readonly verdict: PassingVerdict }> {
    let hostKey = await this.#trust.order(verifier, attempt, this.#lastTrustedType);
    let firstRefusal: Problem | undefined;
    for (;;) {
      const greeted = await greet({ ...algorithms, hostKey });
      const { verdict, handshake, stream } = greeted;
      const { offer } = handshake.connection.server;
      if (verdict.kind !== 'refused') return { ...greeted, verdict };
      stream.destroy();
      firstRefusal ??= verdict.problem;
      hostKey = hostKey.filter(
        (name) => keyTypeOf(name) !== verdict.key?.type && offer?.serverHostKey.includes(name),
      );
      const anotherMayMatch = verifier.hasBareFingerprint && verdict.problem.code === 'host-key-changed';
      if (!anotherMayMatch || hostKey.length === 0) throw new JumphostError(firstRefusal);
    }
  }

  async #greet(below: Link, attempt: Attempt, algorithms: Algorithms, verifier: Verifier): Promise<Greeted> {
    const hop = this.#hop;
    const timer = hop.attemptTimeoutMs
      ? setTimeout(() => attempt.timeOut(), hop.attemptTimeoutMs)
      : undefined;
    let stream: Stream | undefined;
    try {
      stream = await this.#connect(below, attempt);
      attempt.passed('connect');
      const handshake = new Handshake(stream, hop, algorithms, verifier);
      const verdict = await verdictOf(handshake, stream, attempt);
      clearTimeout(timer);
      return { stream, handshake, verdict: await this.#trust.settle(verdict, verifier, stream, attempt) };
    } catch (error) {
      stream?.destroy();
      throw error;
    } finally {
      clearTimeout(timer);
    }
  }

  #connect(below: Link, attempt: Attempt): Promise<Stream> {
    const { host, port, resolver } = this.#hop;
    const address: TcpAddress = { host, port, ...(resolver && { resolver }) };
    // The link below takes this hop for a tunnel's target.
    const reword = (problem: Problem): Problem => ({
      bastionSetting: settingOf(this.#hop, 'hostname'),
      ...problem,
      ...(problem.code === 'target-unreachable' && {
        code: 'unreachable',
        stage: 'connect',
        hop: this.#name,
      }),
      tunnelSetting: undefined,
    });
    return attempt.part({ reword }, (part) => below.connect(address, part));
  }

  #lostProblem(ending: Ended, handshake: Handshake, { diagnosis }: Stream): Problem {
    if (handshake.refusal) return { ...handshake.refusal, hop: this.#name, transient: false };
    return {
      code: 'connection-lost',
      stage: 'forward',
      hop: this.#name,
      cause: `The connection to ${this.#name} ended: ${ending.message}.${diagnosis?.lastWords() ?? ''}`,
      remedy:
        "Connections that were in flight are cut. If it recurs, check the network and the server's log.",
      transient: true,
    };
  }

  #passedHostKey(attempt: Attempt, verdict: PassingVerdict, handshake: Handshake, sighting?: Sighting): void {
    const { software = '', negotiated = '' } = handshake.connection.server;
    const why = verdict.kind === 'trusted' ? verdict.why : (sighting?.place ?? 'new');
    this.#lastTrustedType = verdict.key.type;
    this.#passed(attempt, 'host key', `${describeKey(verdict.key)} (${why}); ${software}, ${negotiated}`);
  }

  #passed(attempt: Attempt, stage: Stage, note: string): void {
    this.#context.log(`${this.#name}: ${stage}: ${note}`);
    attempt.passed(stage, note);
  }
}

function withConfigNotes(problem: Problem, { configNotes }: SshSpec): Problem {
  const notes = configNotes.filter(({ stage }) => stage === 'connect' || stage === problem.stage);
  return { ...problem, cause: [problem.cause, ...notes.map(({ text }) => text)].join('\n\n') };
}

async function verdictOf(
  handshake: Handshake,
  { diagnosis }: Stream,
  attempt: Attempt,
): Promise<HostKeyVerdict> {
  const silent = (): boolean => handshake.connection.server.software === undefined;
  attempt.waitFor(() => (silent() ? diagnosis?.timeoutProblem() : undefined) ?? handshake.timeoutProblem());
  try {
    return await handshake.verdict(attempt);
  } catch (error) {
    if (!(error instanceof Ended)) throw error;
    const failureBelow = error.kind === 'closed' ? await diagnosis?.failure() : undefined;
    throw failureBelow ? new JumphostError(failureBelow) : handshake.failure(error);
  }
}
