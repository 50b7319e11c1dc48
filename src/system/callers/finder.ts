import { once } from 'node:events';
import { type AddressInfo, connect, createServer, type Socket } from 'node:net';
import { isLoopback, LOOPBACK } from '../../model/tunnel.ts';
import { type Caller, type CallerSearch, type Ends, endsOf } from './caller.ts';

export async function callerSearchOfThisSystem(privateFolder: string): Promise<CallerSearch> {
  if (process.platform === 'linux') return (await import('./linux.ts')).linuxCallers(privateFolder);
  if (process.platform === 'win32') return (await import('./windows.ts')).windowsCallers;
  return (await import('./macos.ts')).macosCallers;
}

/** Finds who is at the other end of a connection. One search serves all the connections that wait. */
export class CallerFinder {
  readonly #search: CallerSearch;
  #waiting = new Map<Ends, (caller: Caller | undefined) => void>();
  #isSearching = false;
  #works: Promise<boolean> | undefined;

  constructor(search: CallerSearch) {
    this.#search = search;
  }

  get needs(): string {
    return this.#search.needs;
  }

  /** Undefined for a client on another machine, for one that has closed its socket, and if the system does not say. */
  find(socket: Socket): Promise<Caller | undefined> {
    const ends = endsOf(socket);
    if (!ends || !(isLoopback(ends.client.host) || ends.client.host === ends.server.host))
      return Promise.resolve(undefined);
    return new Promise((resolve) => {
      this.#waiting.set(ends, resolve);
      if (!this.#isSearching) void this.#serveAll();
    });
  }

  /** Whether this process finds itself when it connects to itself. Only a success is remembered. */
  async works(): Promise<boolean> {
    const works = await (this.#works ??= this.#findsItself().catch(() => false));
    if (!works) this.#works = undefined;
    return works;
  }

  async #findsItself(): Promise<boolean> {
    const server = createServer().listen(0, LOOPBACK);
    await once(server, 'listening');
    const client = connect((server.address() as AddressInfo).port, LOOPBACK);
    try {
      const [[accepted]] = (await Promise.all([once(server, 'connection'), once(client, 'connect')])) as [
        [Socket],
        unknown,
      ];
      const caller = await this.find(accepted);
      accepted.destroy();
      return caller?.isThisUserOrRoot === true && caller.ancestors[0]?.pid === process.pid;
    } finally {
      client.destroy();
      server.close();
    }
  }

  async #serveAll(): Promise<void> {
    this.#isSearching = true;
    while (this.#waiting.size > 0) {
      const batch = this.#waiting;
      this.#waiting = new Map();
      const callers = await this.#search.find([...batch.keys()]).catch(() => []);
      [...batch.values()].forEach((resolve, index) => resolve(callers[index]));
    }
    this.#isSearching = false;
  }
}
