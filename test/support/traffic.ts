import { createCipheriv, createHash } from 'node:crypto';
import { EventEmitter, once } from 'node:events';
import { connect, type Socket } from 'node:net';
import { Readable } from 'node:stream';

/** One connection's work. Both ends derive its bytes from `seed`, so each can check the other's. */
export interface Transfer {
  seed: number;
  up: number;
  down: number;
  /** The target answers only once the client has half-closed. Otherwise both directions run at once. */
  halfClose?: boolean;
  /** The target reads no faster than this. */
  targetBytesPerSecond?: number;
}

/** `reset` is a failure that the client was told of; `cut` is a part that ended as if it were the whole. */
export type Outcome = 'complete' | 'reset' | 'cut' | 'corrupt';

export const HEADER_BYTES = 17;
const MODE = { duplex: 0, halfClose: 1, deposit: 2 };
const DIGEST_BYTES = 32;
// Its length is prime, so no lost or repeated packet leaves the stream looking the same.
const NOISE = createCipheriv('aes-128-ctr', Buffer.alloc(16), Buffer.alloc(16)).update(Buffer.alloc(262_139));

function* noise(seed: number, length: number): Generator<Buffer> {
  for (let done = 0; done < length;) {
    const start = (seed + done) % NOISE.length;
    const piece = NOISE.subarray(start, start + length - done);
    done += piece.length;
    yield piece;
  }
}

function digestOf(seed: number, length: number): Buffer {
  const hash = createHash('sha256');
  for (const piece of noise(seed, length)) hash.update(piece);
  return hash.digest();
}

/** Emits `start SEED` at a deposit's header, and `end SEED` with its outcome. */
const deposits = new EventEmitter();

function headerOf({ seed, up, down, targetBytesPerSecond = 0 }: Transfer, mode: number): Buffer {
  const header = Buffer.alloc(HEADER_BYTES, mode);
  [seed, up, down, targetBytesPerSecond].forEach((value, index) => header.writeUInt32BE(value, 4 * index));
  return header;
}

export function readAtRate(socket: Socket, bytesPerSecond: number): void {
  socket.on('data', ({ length }: Buffer) => {
    socket.pause();
    setTimeout(() => socket.resume(), (1000 * length) / bytesPerSecond);
  });
}

function takeDeposit(socket: Socket, seed: number, length: number): void {
  const expected = [...noise(seed, length)];
  const settle = (outcome: Outcome): void => {
    deposits.emit(`end ${seed}`, outcome);
    socket.destroy();
  };
  deposits.emit(`start ${seed}`);
  socket.on('data', (chunk: Buffer) => takePrefix(expected, chunk) || settle('corrupt'));
  socket
    .on('end', () => settle(expected.length === 0 ? 'complete' : 'cut'))
    .on('close', () => settle('reset'));
}

/** What the target, which must run in this process, makes of the deposit with this seed. */
export function arrivalOf(seed: number): Promise<Outcome> {
  return new Promise((resolve) => deposits.once(`end ${seed}`, resolve));
}

/** Resolves once the target has the deposit's header. A client that closes before the tunnel has admitted it is refused. */
export function startOf(seed: number): Promise<void> {
  return new Promise((resolve) => deposits.once(`start ${seed}`, resolve));
}

/** All that a client sends which expects no answer. */
export function depositBytes(work: Omit<Transfer, 'down'>): Buffer {
  return Buffer.concat([headerOf({ ...work, down: 0 }, MODE.deposit), ...noise(work.seed, work.up)]);
}

/** Clients that write at the same time, and close. It resolves once they are gone, with each one's arrival. */
export async function deposit(
  port: number,
  works: readonly Omit<Transfer, 'down'>[],
): Promise<Promise<Outcome>[]> {
  const arrivals = works.map(({ seed }) => arrivalOf(seed));
  const clients = await Promise.all(
    works.map(async (work) => {
      const [socket, bytes] = [connect({ port, host: '127.0.0.1' }), depositBytes(work)];
      socket.write(bytes.subarray(0, HEADER_BYTES));
      await Promise.race([startOf(work.seed), once(socket, 'close')]);
      return { socket, rest: bytes.subarray(HEADER_BYTES) };
    }),
  );
  await Promise.all(
    clients.map(({ socket, rest }) => once(socket.end(rest), 'finish').then(() => socket.destroy())),
  );
  return arrivals;
}

/** The target's side: sends `down` bytes, then the SHA-256 of all that it received after the header. */
export function answerTransfer(socket: Socket): void {
  socket.once('readable', function start() {
    const header = socket.read(HEADER_BYTES) as Buffer | null;
    if (header === null) return void socket.once('readable', start);
    if (header.length < HEADER_BYTES) return void socket.destroy();
    const [seed, down] = [header.readUInt32BE(0), header.readUInt32BE(8)];
    const [rate, mode] = [header.readUInt32BE(12), header[16]];
    if (rate > 0) readAtRate(socket, rate);
    if (mode === MODE.deposit) return takeDeposit(socket, seed, header.readUInt32BE(4));
    const halfClose = mode === MODE.halfClose;
    const hash = createHash('sha256');
    let left = header.readUInt32BE(4);
    const uploaded = new Promise<void>((resolve) => {
      if (left === 0 && !halfClose) resolve();
      socket.on('end', resolve).on('data', (chunk: Buffer) => {
        hash.update(chunk);
        if ((left -= chunk.length) === 0 && !halfClose) resolve();
      });
    });
    async function* answer(): AsyncGenerator<Buffer> {
      if (halfClose) await uploaded;
      yield* noise(seed + 1, down);
      await uploaded;
      yield hash.copy().digest();
    }
    Readable.from(answer()).pipe(socket);
  });
  socket.on('end', () => socket.bytesRead < HEADER_BYTES && socket.end());
}

/** The client's side. `onData` may pause the socket, to be a slow reader. */
export function transfer(port: number, work: Transfer, onData?: (socket: Socket) => void): Promise<Outcome> {
  const { seed, up, down, halfClose = false } = work;
  const header = headerOf(work, halfClose ? MODE.halfClose : MODE.duplex);
  const socket = connect({ port, host: '127.0.0.1', noDelay: true });
  Readable.from([header, ...noise(seed, up)]).pipe(socket, { end: halfClose });

  const expected = [...noise(seed + 1, down), digestOf(seed, up)];
  let left = down + DIGEST_BYTES;
  return new Promise<Outcome>((resolve) => {
    socket.on('data', (chunk: Buffer) => {
      left -= chunk.length;
      if (!takePrefix(expected, chunk)) resolve('corrupt');
      onData?.(socket);
    });
    socket.on('end', () => resolve(left === 0 ? 'complete' : 'cut'));
    socket.on('error', () => resolve('reset')).on('close', () => resolve('reset'));
  }).finally(() => socket.destroy());
}

/** Whether `pieces` start with `chunk`, which is then taken off them. */
function takePrefix(pieces: Buffer[], chunk: Buffer): boolean {
  for (let rest = chunk; rest.length > 0;) {
    const piece = pieces.shift();
    if (piece === undefined) return false;
    const length = Math.min(piece.length, rest.length);
    if (!piece.subarray(0, length).equals(rest.subarray(0, length))) return false;
    if (length < piece.length) pieces.unshift(piece.subarray(length));
    rest = rest.subarray(length);
  }
  return true;
}
