// The client's side of OpenSSH's PROTOCOL.mux, in passenger mode. Proxy mode would need no descriptors, but a master
// exits with "no remote_id" when a proxy client leaves after a refused channel, and takes the user's shells with it.
import { lstatSync } from 'node:fs';
import { Socket } from 'node:net';
import { Reader, strings, uint32 } from '../wire.ts';

const VERSION = 4;
const HELLO = 1;
const REFUSALS = [0x80000002, 0x80000003];

export const REQUEST = {
  aliveCheck: 0x10000004,
  openForward: 0x10000006,
  closeForward: 0x10000007,
  stdioForward: 0x10000008,
} as const;

/** In place of a port, it makes the host the path of a Unix socket. */
export const SOCKET_PORT = 2 ** 32 - 2;

/** One master's socket. Another master may take its path later. */
export interface ControlSocket {
  readonly path: string;
  readonly identity: string;
}

/** Undefined unless `path` is a socket of this user. A link is not followed, since anyone may have made it. */
export function findControlSocket(path: string): ControlSocket | undefined {
  try {
    const stats = lstatSync(path);
    const isOwn = stats.isSocket() && stats.uid === process.getuid?.();
    return isOwn ? { path, identity: `${stats.dev} ${stats.ino} ${stats.mtimeMs}` } : undefined;
  } catch {
    return undefined;
  }
}

interface Pipe {
  writeUtf8String(request: object, text: string, attached: unknown): number;
}

interface PipeClasses {
  readonly Pipe: new (type: number) => Pipe;
  readonly constants: { readonly IPC: number };
  readonly WriteWrap: new () => object;
}

/** Node's public API passes descriptors only to its own children. These are the parts that it does that with. */
function loadPipeClasses(): PipeClasses {
  const internals = process as unknown as { binding(name: string): PipeClasses; noDeprecation?: boolean };
  const { noDeprecation } = internals;
  try {
    // --no-deprecation makes the property read-only.
    if (!noDeprecation) internals.noDeprecation = true;
    const { Pipe, constants } = internals.binding('pipe_wrap');
    return { Pipe, constants, WriteWrap: internals.binding('stream_wrap').WriteWrap };
  } catch {
    throw new Error(`Node ${process.version} cannot pass connections to it`);
  } finally {
    if (!noDeprecation) internals.noDeprecation = false;
  }
}

/** One connection to a master. Its requests are answered in order. */
export class ControlConnection {
  readonly closed: Promise<unknown>;
  readonly greeted: Promise<void>;
  readonly #classes = loadPipeClasses();
  readonly #pipe: Pipe;
  readonly #socket: Socket;
  readonly #waiting: ((message: Buffer) => void)[] = [];
  #unread = Buffer.alloc(0);

  constructor(file: ControlSocket) {
    const { Pipe, constants } = this.#classes;
    this.#pipe = new Pipe(constants.IPC);
    const options: object = { handle: this.#pipe, manualStart: true };
    this.#socket = new Socket(options).connect(file.path);
    this.#socket.on('data', (chunk: Buffer) => this.#read(chunk)).on('error', () => undefined);
    this.closed = new Promise((resolve) => this.#socket.once('close', resolve));
    this.greeted = this.#greet(file);
    this.greeted.catch(() => this.close());
  }

  /** Resolves to whether the master grants it, and rejects if the master is gone. */
  async request(type: number, body: Buffer = Buffer.alloc(0), sockets: Socket[] = []): Promise<boolean> {
    await this.greeted;
    this.#socket.write(strings(Buffer.concat([uint32(type), uint32(0), body])));
    for (const socket of this.#socket.destroyed ? [] : sockets) {
      const request = Object.assign(new this.#classes.WriteWrap(), { oncomplete() {} });
      this.#pipe.writeUtf8String(request, '\0', (socket as unknown as { _handle: unknown })._handle);
    }
    return !REFUSALS.includes((await this.#nextMessage()).uint32());
  }

  close(): void {
    this.#socket.destroy();
  }

  async #greet({ path, identity }: ControlSocket): Promise<void> {
    const hello = await this.#nextMessage();
    if (findControlSocket(path)?.identity !== identity) throw new Error('another master took its place');
    if (hello.uint32() !== HELLO || hello.uint32() !== VERSION) throw new Error('it speaks another protocol');
    this.#socket.write(strings(Buffer.concat([uint32(HELLO), uint32(VERSION)])));
  }

  #nextMessage(): Promise<Reader> {
    return new Promise((resolve, reject) => {
      const fail = (): void => reject(new Error('it has ended'));
      if (this.#socket.destroyed) fail();
      this.#socket.setMaxListeners(0).once('close', fail);
      this.#waiting.push((message) => {
        this.#socket.off('close', fail);
        resolve(new Reader(message));
      });
    });
  }

  #read(chunk: Buffer): void {
    this.#unread = Buffer.concat([this.#unread, chunk]);
    while (this.#unread.length >= 4 && this.#unread.length >= 4 + this.#unread.readUInt32BE()) {
      const reader = new Reader(this.#unread);
      this.#waiting.shift()?.(reader.bytes());
      this.#unread = this.#unread.subarray(reader.position);
    }
  }
}
