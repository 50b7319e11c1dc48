import { BlockList, isIP } from 'node:net';
import type { Attempt } from '../../../dial/attempt.ts';
import type { LegContext } from '../../../dial/leg.ts';
import type { Stream } from '../../../dial/link.ts';
import { recall } from '../../../model/host-keys.ts';
import { JumphostError } from '../../../model/problem.ts';
import type { Algorithms } from '../algorithms.ts';
import { formatPublicKey, type PublicKey } from '../keys/public-key.ts';
import { knownHostsName, lookupName, type SshSpec } from '../spec.ts';
import { type Anchor, lookupNames } from './anchor.ts';
import { anchorsInFiles, anchorsInText, pinnedAnchors, publishedAnchors } from './anchors.ts';
import { askCommand, type Question } from './command.ts';
import { hostKeyOrder, isOrderFixed } from './order.ts';
import { OwnKnownHosts } from './own-file.ts';
import { accepted, addressChanged } from './problems.ts';
import { loadRevocationList, type RevocationList } from './revocations.ts';
import { rememberedAnchors, Sighting } from './sighting.ts';
import {
  type FinalVerdict,
  type HostKeyVerdict,
  isChecked,
  type PassingVerdict,
  Verifier,
} from './verifier.ts';

const LOOPBACK = new BlockList();
LOOPBACK.addSubnet('127.0.0.0', 8);
LOOPBACK.addAddress('::1', 'ipv6');

/** Gathers what files and commands say of one hop's key. They are read again at each dial. */
export class HostTrust {
  readonly #hop: SshSpec;
  readonly #context: LegContext;
  readonly #own: OwnKnownHosts;
  /** What the provider's own file had for the hop at this dial. */
  #recorded: readonly Anchor[] = [];

  constructor(hop: SshSpec, context: LegContext) {
    this.#hop = hop;
    this.#context = context;
    this.#own = context.shared(OwnKnownHosts, () => new OwnKnownHosts());
  }

  async verifier(algorithms: Algorithms, attempt: Attempt): Promise<Verifier> {
    const hop = this.#hop;
    if (!isChecked(hop)) return new Verifier(hop, [], [], algorithms);
    const revocations: RevocationList[] = [];
    for (const path of hop.trust.revocationFiles) {
      const load = (): Promise<RevocationList> => loadRevocationList(path, attempt.signal);
      revocations.push(await attempt.workHere(`reading ${path}`, 'Raise connect_timeout.', load));
    }
    if (hop.trust.pinned !== undefined)
      return new Verifier(hop, pinnedAnchors(hop, hop.trust.pinned), revocations, algorithms);
    const anchors = await this.#inFiles(lookupNames(hop), attempt);
    const published = publishedAnchors(hop);
    if (published.length > 0) {
      const revoked = anchors.filter(({ role }) => role === 'revoked');
      return new Verifier(hop, [...published, ...revoked], revocations, algorithms);
    }
    const unreadable = hop.trust.published?.unreadable;
    if (unreadable && anchors.every(({ role }) => role === 'revoked')) throw new JumphostError(unreadable);
    this.#recorded = await this.#own.anchors(hop, attempt);
    // Under `remember`, the keys of earlier runs are for a Sighting to judge.
    const own = this.#recorded.filter(({ firstSight }) => hop.trust.policy !== 'remember' || !firstSight);
    return new Verifier(hop, [...anchors, ...own], revocations, algorithms);
  }

  /** The host key algorithms to offer, best first. */
  async order(verifier: Verifier, attempt: Attempt, lastTrustedType?: string): Promise<string[]> {
    const hop = this.#hop;
    const asks = isChecked(hop) && hop.trust.pinned === undefined && !isOrderFixed(hop);
    const hints = asks ? await this.#ask({ reason: 'ORDER', name: lookupName(hop) }, attempt) : [];
    const { anchors } = verifier.with([...hints, ...this.#seenEarlier()]);
    return hostKeyOrder(hop, verifier.algorithms.hostKey, anchors, lastTrustedType);
  }

  /** Completes a verdict that had to wait for the key or the address. No credential has been sent by then. */
  async settle(
    verdict: HostKeyVerdict,
    verifier: Verifier,
    stream: Stream,
    attempt: Attempt,
  ): Promise<FinalVerdict> {
    if (verdict.kind !== 'pending') return verdict;
    const { key } = verdict;
    const answers = await this.#ask({ reason: 'HOSTNAME', name: lookupName(this.#hop), key }, attempt);
    const final = verifier.with(answers).judgeKey(key);
    if (final.kind === 'refused' || !this.#hop.trust.checkHostIp) return final;
    return (await this.#refusalByAddress(key, stream, attempt)) ?? final;
  }

  /**
   * Has the last word on a key that the verifier did not refuse, and throws if that is no. The login must heed the
   * Sighting, if there is one.
   */
  admit({ kind, key }: PassingVerdict, stream: Stream): Sighting | undefined {
    const [hop, context] = [this.#hop, this.#context];
    if (hop.trust.policy !== 'remember') {
      if (kind === 'new') this.#accept(key);
      return undefined;
    }
    const own = { file: this.#own, anchors: this.#recorded };
    const sighting = kind === 'new' ? new Sighting(hop, key, context, own) : undefined;
    const problem = sighting?.refusal();
    if (problem) throw new JumphostError(problem);
    const shown = {
      name: lookupName(hop),
      key: formatPublicKey(key),
      isKept: (): boolean => sighting?.isKept ?? true,
      refusal: sighting?.refusal.bind(sighting),
    };
    if (context.keyWitness && !stream.destroyed) stream.once('close', context.keyWitness.show(shown));
    return sighting;
  }

  #accept(key: PublicKey): void {
    const notRecorded = this.#own.record(this.#hop, key);
    if (notRecorded !== undefined) this.#own.keepInMemory(this.#hop, key);
    this.#context.warn({ ...accepted(this.#hop, key, { notRecorded }), hop: this.#context.hop });
  }

  /** The keys that a Sighting would go by. */
  #seenEarlier(): readonly Anchor[] {
    const hop = this.#hop;
    if (hop.trust.policy !== 'remember' || hop.trust.pinned !== undefined) return [];
    const remembered = rememberedAnchors(recall(lookupName(hop), this.#context.keyWitness?.memories() ?? []));
    return remembered.length > 0 ? remembered : this.#recorded;
  }

  /** CheckHostIP. Like ssh, it leaves out certificates and loopback. */
  async #refusalByAddress(
    key: PublicKey,
    stream: Stream,
    attempt: Attempt,
  ): Promise<FinalVerdict | undefined> {
    const address = 'remoteAddress' in stream ? stream.remoteAddress : undefined;
    if (typeof address !== 'string' || key.certificateFields) return undefined;
    const name = knownHostsName(address, this.#hop.port);
    if (name === this.#hop.host || LOOPBACK.check(address, isIP(address) === 6 ? 'ipv6' : 'ipv4'))
      return undefined;
    const anchors = [
      ...(await this.#inFiles([name], attempt)),
      ...(await this.#ask({ reason: 'ADDRESS', name, key }, attempt)),
    ];
    const problem = addressChanged(this.#hop, name, key, anchors);
    return problem && { kind: 'refused', key, problem };
  }

  #inFiles(names: readonly string[], attempt: Attempt): Promise<Anchor[]> {
    return anchorsInFiles(this.#hop, names, attempt, (message) => this.#context.log(message));
  }

  async #ask(question: Question, attempt: Attempt): Promise<Anchor[]> {
    const command = this.#hop.trust.knownHostsCommand;
    if (!command) return [];
    const text = await askCommand(command, question, this.#context.secrets, attempt);
    return anchorsInText(text, [question.name], `the output of ${command.command.label}`, attempt.signal);
  }
}
