// The policy `remember`, for a key that neither `host_key` nor the user's known_hosts has.
import type { Attempt } from '../../../dial/attempt.ts';
import type { LegContext } from '../../../dial/leg.ts';
import { type KeyMemory, recall, type Recollection } from '../../../model/host-keys.ts';
import { JumphostError, type Problem } from '../../../model/problem.ts';
import { MOST_TRIES } from '../../../model/questions.ts';
import { describeKey, fingerprintOf, parseAnyKeyLine, type PublicKey } from '../keys/public-key.ts';
import { lookupName, type SshSpec } from '../spec.ts';
import { type Anchor, anchorOf } from './anchor.ts';
import type { OwnKnownHosts } from './own-file.ts';
import * as problems from './problems.ts';

export function rememberedAnchors({ keys }: Recollection): Anchor[] {
  return [...new Map(keys.map((one) => [one.key, one])).values()].flatMap(({ key: line, isFromPlan }) => {
    const key = parseAnyKeyLine(line);
    const place = isFromPlan ? 'the saved plan' : 'the state';
    // A key that cannot be read matches nothing, and the host is still known.
    return {
      ...(key ? anchorOf(key, 'host', place) : { role: 'host', fingerprint: '?', place }),
      firstSight: true,
    };
  });
}

/** One connection's key, from its verdict to the end of the login. */
export class Sighting {
  isKept = false;
  readonly #hop: SshSpec;
  readonly #key: PublicKey;
  readonly #context: LegContext;
  readonly #ownFile: OwnKnownHosts;
  /** What the provider's own file had for the hop before this connection. */
  readonly #recorded: readonly Anchor[];
  #isConfirmedByPerson = false;
  #notRecorded: string | undefined;

  constructor(
    hop: SshSpec,
    key: PublicKey,
    context: LegContext,
    own: { readonly file: OwnKnownHosts; readonly anchors: readonly Anchor[] },
  ) {
    this.#hop = hop;
    this.#key = key;
    this.#context = context;
    this.#ownFile = own.file;
    this.#recorded = own.anchors.filter(({ role }) => role === 'host');
  }

  /** Where an earlier run has left this key. Undefined if it is new. */
  get place(): string | undefined {
    return this.#ownAmong([...rememberedAnchors(this.#recall(this.#memories)), ...this.#recorded])?.place;
  }

  /** The state comes before the provider's own file, since a team shares it and a teammate may have renewed the key. */
  refusal(memories: readonly KeyMemory[] = this.#memories): Problem | undefined {
    const [hop, key] = [this.#hop, this.#key];
    const recollection = this.#recall(memories);
    const remembered = rememberedAnchors(recollection);
    const others = remembered.filter(({ fingerprint }) => fingerprint !== fingerprintOf(key));
    if (others.length > 0) return this.#atHop(problems.notAsRemembered(hop, key, others));
    if (remembered.length > 0 || this.#ownAmong(this.#recorded)) return undefined;
    if (this.#recorded.length > 0 && !recollection.isRenewed)
      return this.#atHop(problems.changed(hop, key, this.#recorded));
    if (recollection.keepsNewKeys || this.#isConfirmedByPerson) return undefined;
    const { automation } = hop.trust;
    const reason = automation ? `${automation} is set, so this machine may not last` : this.#notRecorded;
    return reason === undefined ? undefined : this.#atHop(problems.unrememberable(hop, key, reason));
  }

  /** Throws unless a password or an answer may be sent. */
  async allowSecret(attempt: Attempt): Promise<void> {
    if (this.#isConfirmedByPerson || this.place !== undefined) return;
    this.#isConfirmedByPerson = await this.#askToConfirm(attempt);
    if (!this.#isConfirmedByPerson) throw new JumphostError(problems.wantsSecret(this.#hop, this.#key));
  }

  /** Follows the login, so that a host which was refused a password is not known at the next dial. */
  keep(): void {
    const [hop, key, isNew] = [this.#hop, this.#key, this.place === undefined];
    if (isNew || this.#recorded.length === 0) this.#notRecorded = this.#ownFile.record(hop, key);
    const problem = this.refusal();
    if (problem) throw new JumphostError(problem);
    this.isKept = true;
    if (this.#notRecorded !== undefined) this.#ownFile.keepInMemory(hop, key);
    if (!isNew || this.#isConfirmedByPerson) return;
    const isInState = this.#recall(this.#memories).keepsNewKeys;
    this.#context.warn(
      this.#atHop(problems.accepted(hop, key, { notRecorded: this.#notRecorded, isInState })),
    );
  }

  /** Only in a terminal, since an askpass program may be a script, which would answer with a code. */
  async #askToConfirm(attempt: Attempt): Promise<boolean> {
    const { person } = this.#context;
    const facts = `${lookupName(this.#hop)} is not known, and would get a password or an answer. Its key is ${describeKey(this.#key)}.\n`;
    for (let tries = 0; tries < MOST_TRIES && person.hasTerminal; tries++) {
      const question = `${tries === 0 ? facts : ''}Type "yes" if that is the host's key, or "no" (it is not shown): `;
      const answer = await person.askInTerminal(question, attempt);
      const word = 'text' in answer ? answer.text.trim().toLowerCase() : 'no';
      if (word === 'yes' || word === 'no') return word === 'yes';
    }
    return false;
  }

  get #memories(): readonly KeyMemory[] {
    return this.#context.keyWitness?.memories() ?? [];
  }

  #ownAmong(anchors: readonly Anchor[]): Anchor | undefined {
    return anchors.find(({ fingerprint }) => fingerprint === fingerprintOf(this.#key));
  }

  #recall(memories: readonly KeyMemory[]): Recollection {
    return recall(lookupName(this.#hop), memories);
  }

  #atHop(problem: Problem): Problem {
    return { ...problem, hop: this.#context.hop };
  }
}
