import type { Server, Socket } from 'node:net';
import type { ListenAddress } from '../../model/tunnel.ts';
import type { Capacity } from '../capacity.ts';
import type { Keeper } from '../keeper.ts';
import { ByPort } from './by-port.ts';
import type { LeaseStore } from './lease-store.ts';
import { listenLocally, listenOnDescriptor, PortTaken } from './listen.ts';

export interface Listener {
  readonly listenAddress: ListenAddress;
  readonly servers: readonly Server[];
}

export interface ListenersHost {
  readonly store: LeaseStore;
  readonly capacity: Capacity;
  readonly keeper: Keeper;
  accept(socket: Socket, listenAddress: ListenAddress): void;
}

/** The local ports that this sidecar listens on, for its own leases and for those of other sidecars. */
export class Listeners {
  readonly #host: ListenersHost;
  readonly #listeners = new ByPort<Listener>();

  constructor(host: ListenersHost) {
    this.#host = host;
  }

  get all(): Listener[] {
    return [...this.#listeners];
  }

  at(listenAddress: ListenAddress): Listener | undefined {
    return this.allAt(listenAddress)[0];
  }

  allAt(listenAddress: ListenAddress): Listener[] {
    return this.#listeners.at(listenAddress);
  }

  /** False if the port is taken. */
  async listen(listenAddress: ListenAddress): Promise<boolean> {
    this.#host.capacity.takeDescriptors();
    try {
      this.#add({
        listenAddress,
        servers: await listenLocally(listenAddress, (socket) => this.#host.accept(socket, listenAddress)),
      });
      return true;
    } catch (error) {
      if (error instanceof PortTaken) return false;
      throw error;
    }
  }

  /** Takes over the sockets that the keeper has kept. */
  inherit(listenAddress: ListenAddress, descriptors: readonly number[]): void {
    const accept = (socket: Socket): void => this.#host.accept(socket, listenAddress);
    this.#add({
      listenAddress,
      servers: descriptors.map((descriptor) => listenOnDescriptor(descriptor, accept)),
    });
  }

  /** Resolves once the ports are free. */
  async stop(listeners: readonly Listener[]): Promise<void> {
    for (const listener of listeners) {
      for (const server of listener.servers) server.close();
      if (this.#listeners.delete(listener)) this.#host.store.noteListener(listener.listenAddress, false);
    }
    if (listeners.length > 0) await this.#host.keeper.renew();
  }

  #add(listener: Listener): void {
    this.#listeners.add(listener);
    this.#host.store.noteListener(listener.listenAddress, true);
    this.#host.keeper.renewSoon();
  }
}
