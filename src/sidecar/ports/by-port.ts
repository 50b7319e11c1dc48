import { type ListenAddress, overlaps } from '../../model/tunnel.ts';

/** A set of things that have a listen address, in which those at one address are found without going through all. */
export class ByPort<Item extends { readonly listenAddress: ListenAddress }> implements Iterable<Item> {
  readonly #all = new Set<Item>();
  readonly #byPort = new Map<number, readonly Item[]>();

  get size(): number {
    return this.#all.size;
  }

  [Symbol.iterator](): Iterator<Item> {
    return this.#all.values();
  }

  at(listenAddress: ListenAddress): Item[] {
    return (
      this.#byPort.get(listenAddress.port)?.filter((item) => overlaps(item.listenAddress, listenAddress)) ??
      []
    );
  }

  some(isWanted: (item: Item) => boolean): boolean {
    for (const item of this.#all) if (isWanted(item)) return true;
    return false;
  }

  add(item: Item): void {
    const { port } = item.listenAddress;
    this.#all.add(item);
    this.#byPort.set(port, [...(this.#byPort.get(port) ?? []), item]);
  }

  /** Whether it was in the set. */
  delete(item: Item): boolean {
    const { port } = item.listenAddress;
    const others = this.#byPort.get(port)?.filter((other) => other !== item) ?? [];
    if (others.length > 0) this.#byPort.set(port, others);
    else this.#byPort.delete(port);
    return this.#all.delete(item);
  }
}
