import type { Attempt } from '../../../dial/attempt.ts';
import type { LegContext } from '../../../dial/leg.ts';
import type { Link } from '../../../dial/link.ts';
import { type KeyMemory, recall } from '../../../model/host-keys.ts';
import { messageOf, type Problem } from '../../../model/problem.ts';
import { abortable, isTimeout } from '../../../net/deadline.ts';
import { lookupName, type SshSpec } from '../spec.ts';
import { anchorsInFiles } from '../trust/anchors.ts';
import { lookupNames } from '../trust/anchor.ts';
import { OwnKnownHosts } from '../trust/own-file.ts';
import { type ControlSocket, findControlSocket } from './control.ts';
import { MasterLink } from './link.ts';

const LONGEST_PROBE_MS = 5000;

/** Decides, at each dial, whether a ControlMaster stands in for the login to one hop. */
export class Masters {
  /** Why the last dial passed a master over, as a sentence. */
  note: string | undefined;
  readonly #hop: SshSpec;
  readonly #context: LegContext;
  /** A master that has failed once is not tried again. */
  #last: { readonly file: ControlSocket; readonly link: MasterLink } | undefined;

  constructor(hop: SshSpec, context: LegContext) {
    this.#hop = hop;
    this.#context = context;
  }

  async join(attempt: Attempt): Promise<Link | undefined> {
    const { paths = [], obstacle } = this.#hop.controlMaster ?? {};
    const [file] = paths.flatMap((path) => findControlSocket(path) ?? []);
    this.note = undefined;
    if (!file) return undefined;
    const failure = this.#last?.file.identity === file.identity ? this.#last.link.failure : undefined;
    const outcome = obstacle ?? failure ?? (await this.#tryMaster(file, attempt));
    if (typeof outcome === 'string')
      this.note = `The ControlMaster at ${file.path} was not used: ${outcome}.`;
    else attempt.passed('login', `ssh's ControlMaster at ${file.path}`);
    this.#context.log(`${this.#context.hop}: ${this.note ?? `Using the ControlMaster at ${file.path}.`}`);
    return typeof outcome === 'string' ? undefined : outcome;
  }

  /**
   * A master does not show the host's key. So it will do only if ssh has checked the key that the provider would demand,
   * or if there is none to demand. Resolves to the reason if it will not.
   */
  async #tryMaster(file: ControlSocket, attempt: Attempt): Promise<Link | string> {
    const [hop, context] = [this.#hop, this.#context];
    const { policy, knownHostsCommand } = hop.trust;
    if (policy === 'insecure') return this.#connect(file, attempt);
    const anchors = await anchorsInFiles(hop, lookupNames(hop), attempt, (line) => context.log(line));
    if (knownHostsCommand ?? anchors.some(({ role, otherPort }) => role !== 'revoked' && !otherPort)) {
      return hop.controlMaster?.passesChangedKeys
        ? 'under "StrictHostKeyChecking no", ssh goes on even if the host key has changed'
        : this.#connect(file, attempt);
    }

    const recorded = await context.shared(OwnKnownHosts, () => new OwnKnownHosts()).anchors(hop, attempt);
    if (policy === 'strict' || recorded.length > 0 || this.#refusal(context.keyWitness?.memories() ?? []))
      return 'the host key has to be checked, and your known_hosts, which ssh goes by, does not have it';
    const link = await this.#connect(file, attempt);
    if (typeof link !== 'string' && context.keyWitness) {
      // A run that joins later may remember a key.
      const refusal = this.#refusal.bind(this);
      void link.lost.then(
        context.keyWitness.show({ name: lookupName(hop), key: '', isKept: () => false, refusal }),
      );
    }
    return link;
  }

  async #connect(file: ControlSocket, attempt: Attempt): Promise<MasterLink | string> {
    const limit = AbortSignal.timeout(Math.ceil(Math.min(LONGEST_PROBE_MS, attempt.limitMs / 4)));
    let link: MasterLink | undefined;
    try {
      link = new MasterLink(file, this.#context.hop, this.#hop.keepalive);
      await attempt.until(abortable(link.probe(), limit));
      this.#last = { file, link };
      return link;
    } catch (error) {
      await link?.close();
      attempt.ended.throwIfAborted();
      return isTimeout(error) ? 'the server does not answer it' : messageOf(error);
    }
  }

  #refusal(memories: readonly KeyMemory[]): Problem | undefined {
    const name = lookupName(this.#hop);
    if (this.#hop.trust.policy !== 'remember' || recall(name, memories).keys.length === 0) return undefined;
    return {
      code: 'host-key-unknown',
      stage: 'host key',
      hop: this.#context.hop,
      cause: `The state remembers a key for ${name}. The login in use is that of ssh's ControlMaster, which cannot show its key.`,
      remedy: 'Add the host to your known_hosts, or set host_key.',
    };
  }
}
