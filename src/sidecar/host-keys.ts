import type { HostKeys, KeyMemory, KeyWitness, ShownKey } from '../model/host-keys.ts';
import { isSameOwner, type Lease } from '../model/lease.ts';
import { JumphostError } from '../model/problem.ts';

/**
 * Holds the sidecar's login to the host keys that its blocks remember. A dial goes by the blocks that are there at the
 * time. A block that joins a login later is checked against the keys that the hops showed then.
 */
export class HostKeyWitness implements KeyWitness {
  readonly #leases: () => readonly Lease[];
  readonly #shown = new Set<ShownKey>();
  readonly #trials = new Set<KeyMemory>();

  constructor(leases: () => readonly Lease[]) {
    this.#leases = leases;
  }

  get keys(): HostKeys {
    const kept = [...this.#shown].filter((shown) => shown.isKept());
    return Object.fromEntries(kept.map(({ name, key }) => [name, key]));
  }

  memories(): KeyMemory[] {
    return [...memoriesIn(this.#leases()), ...this.#trials];
  }

  show(key: ShownKey): () => void {
    this.#shown.add(key);
    return () => void this.#shown.delete(key);
  }

  /** Lets a dial go by a memory that no lease has. */
  async during<Result>(memory: KeyMemory, trial: () => Promise<Result>): Promise<Result> {
    this.#trials.add(memory);
    return trial().finally(() => this.#trials.delete(memory));
  }

  /** Throws unless the runs of these leases may use the login. What one block of a run remembers binds all of them. */
  checkRuns(holders: () => readonly Lease[]): void {
    this.#check(() => {
      const owners = holders().map(({ owner }) => owner);
      return memoriesIn(this.#leases().filter(({ owner }) => owners.some((one) => isSameOwner(one, owner))));
    });
  }

  /** Throws unless a block could trust the hops by itself. It must not depend on which block of its run came first. */
  checkAlone(memory: KeyMemory | undefined): void {
    this.#check(() => (memory ? [memory] : []));
  }

  #check(memories: () => readonly KeyMemory[]): void {
    for (const { refusal } of this.#shown) {
      const problem = refusal?.(memories());
      if (problem) throw new JumphostError(problem);
    }
  }
}

function memoriesIn(leases: readonly Lease[]): KeyMemory[] {
  return leases.flatMap(({ keyMemory }) => keyMemory ?? []);
}
