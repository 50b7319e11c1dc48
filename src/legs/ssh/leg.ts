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
import type { Masters } from './master/masters.ts';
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
  #masters: Masters | undefined;

  constructor(hop: SshSpec, context: LegContext) {
    const { person } = context;
    this.#written = hop;
    this.#hop = hop;
    this.#context = context;
    this.#name = context.hop;
    this.#prompter = new Prompter(hop, person);
    this.#keyring = context.shared(Keyring, () => new Keyring(person));
    this.#trust = new HostTrust(hop, context);
    if (hop.configWarning) context.warn({ ...hop.configWarning, hop: this.#name });
  }

  async shortcut(attempt: Attempt): Promise<Link | undefined> {
    if (!this.#written.controlMaster) return undefined;
    this.#masters ??= new (await import('./master/masters.ts')).Masters(this.#written, this.#context);
    return this.#masters.join(attempt);
  }

  establish(below: Link, attempt: Attempt): Promise<Link> {
    if (below.farEnd) this.#becomeHop(hopAt(this.#written, below.farEnd));
    const remedy = below.farEnd?.key?.remedy;
    const reword = (problem: Problem): Problem =>
      withConfigNotes(
        remedy && problem.code === 'login-refused' ? { ...problem, remedy } : problem,
        this.#hop,
        this.#masters?.note,
      );
    return attempt.part({ reword }, (part) => this.#establish(below, part));
  }

  /** A proxy command may write keys and known_hosts. As with ssh, they count as they are once it has connected. */
  get #standsOnProgram(): boolean {
    return this.#context.route.paths.some(
      (path) => path[path.indexOf(this.#written) - 1]?.kind === 'command',
    );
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
    const loadIdentities = (): Promise<Identities> => Identities.load(hop, this.#keyring, attempt);
    const early = this.#standsOnProgram ? undefined : await loadIdentities();
    const verifier = await this.#trust.verifier(algorithms, attempt);

    const { stream, handshake, verdict } = await this.#findTrustedKey(below, verifier, attempt);
    const { connection } = handshake;
    try {
      const identities = early ?? (await loadIdentities());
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
    below: Link,
    verifier: Verifier,
    attempt: Attempt,
  ): Promise<Greeted & { readonly verdict: PassingVerdict }> {
    const { algorithms } = verifier;
    let hostKey = await this.#trust.order(verifier, attempt, this.#lastTrustedType);
    let firstRefusal: Problem | undefined;
    for (;;) {
      const greeted = await this.#greet(below, attempt, { ...algorithms, hostKey }, verifier);
      const { verdict, handshake, stream } = greeted;
      const { offer } = handshake.connection.server;
      if (this.#standsOnProgram && verdict.kind !== 'trusted' && verdict.key) {
        const reread = await this.#trust.verifier(algorithms, attempt);
        if (reread.judgeKey(verdict.key).kind !== verifier.judgeKey(verdict.key).kind) {
          stream.destroy();
          return this.#findTrustedKey(below, reread, attempt);
        }
      }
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
      const verdict = await judgeHostKey(handshake, stream, attempt);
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

function withConfigNotes(problem: Problem, { configNotes }: SshSpec, masterNote?: string): Problem {
  const notes = configNotes.filter(({ stage }) => stage === 'connect' || stage === problem.stage);
  return {
    ...problem,
    cause: [problem.cause, ...notes.map(({ text }) => text), masterNote ?? []].flat().join('\n\n'),
  };
}

async function judgeHostKey(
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
