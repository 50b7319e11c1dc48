import { readdirSync } from 'node:fs';
import { connect } from 'node:net';
import { userInfo } from 'node:os';
import { formatDuration } from '../../../model/duration.ts';
import { errnoOf } from '../../../model/problem.ts';
import { printable } from '../../../system/printable.ts';
import type { SshSession } from '../client.ts';
import { parsePublicKey, type PublicKey } from '../keys/public-key.ts';
import { Reader, strings, uint32 } from '../wire.ts';

// The numbers of the agent protocol (draft-miller-ssh-agent).
const REQUEST_IDENTITIES = 11;
const IDENTITIES_ANSWER = 12;
const SIGN_REQUEST = 13;
const SIGN_RESPONSE = 14;
const EXTENSION = 27;
const SIGN_FLAGS = new Map([
  ['rsa-sha2-256', 2],
  ['rsa-sha2-512', 4],
]);
const MAX_ANSWER_BYTES = 4 * 1024 * 1024;

/** An agent, and the login that it is asked about. */
export interface Agent {
  readonly path: string;
  readonly session: SshSession;
}

export interface AgentKey {
  readonly agent: Agent;
  readonly publicKey: PublicKey;
  readonly comment: string;
}

/** Keys and certificates of any known type, FIDO's included. An error's message is a clause about the agent. */
export async function listAgentKeys(
  agent: Agent,
  timeoutMs: number,
  signal: AbortSignal,
): Promise<AgentKey[]> {
  const answer = await ask(agent, Buffer.of(REQUEST_IDENTITIES), signal, timeoutMs);
  if (answer.take(1)[0] !== IDENTITIES_ANSWER) throw new Error('it refused to list its keys');
  const keys: AgentKey[] = [];
  for (let left = answer.uint32(); left > 0; left--) {
    const publicKey = parsePublicKey(answer.bytes());
    const comment = printable(answer.text(), 80);
    if (publicKey) keys.push({ agent, publicKey, comment });
  }
  return keys;
}

/**
 * The signature goes on as the agent made it, with a FIDO token's flags and counter. It has no time limit
 * of its own, since a person may have to confirm or touch.
 */
export async function signWithAgent(
  key: AgentKey,
  algorithm: string,
  data: Buffer,
  signal: AbortSignal,
): Promise<Buffer> {
  const flags = uint32(SIGN_FLAGS.get(algorithm) ?? 0);
  const request = Buffer.concat([Buffer.of(SIGN_REQUEST), strings(key.publicKey.blob, data), flags]);
  const answer = await ask(key.agent, request, signal);
  if (answer.take(1)[0] !== SIGN_RESPONSE) throw new Error('it refused');
  const signature = answer.bytes();
  const made = new Reader(signature).text();
  if (SIGN_FLAGS.has(algorithm) && made !== algorithm) {
    throw new Error(`it signed with ${printable(made, 40)} when asked for ${algorithm}`);
  }
  return signature;
}

class HungUpEarly extends Error {}

/**
 * Binds the connection to the session first, as ssh does (OpenSSH's PROTOCOL.agent). The agent then offers and uses a
 * key from `ssh-add -h` only for its own hosts. One that lacks the extension says so, or hangs up.
 */
async function ask(
  { path, session }: Agent,
  request: Buffer,
  signal: AbortSignal,
  timeoutMs?: number,
): Promise<Reader> {
  const notForwarded = Buffer.of(0);
  const bind = Buffer.concat([
    Buffer.of(EXTENSION),
    strings('session-bind@openssh.com', session.hostKey, session.id, session.signature),
    notForwarded,
  ]);
  try {
    return await converse(path, [bind, request], signal, timeoutMs);
  } catch (error) {
    if (!(error instanceof HungUpEarly)) throw error;
    return converse(path, [request], signal, timeoutMs);
  }
}

/** Sends the requests in turn over one connection, and resolves with the last answer. */
async function converse(
  path: string,
  requests: readonly Buffer[],
  signal: AbortSignal,
  timeoutMs?: number,
): Promise<Reader> {
  signal.throwIfAborted();
  const socket = connect({ path: path === 'pageant' ? findPageant() : path });
  const stop = (): void => void socket.destroy(new Error('the dial ended'));
  signal.addEventListener('abort', stop);
  const timer = timeoutMs
    ? setTimeout(
        () => socket.destroy(new Error(`it did not answer in ${formatDuration(timeoutMs)}`)),
        timeoutMs,
      )
    : undefined;
  let answered = 0;
  const sendNext = (): void => void socket.write(strings(...requests.slice(answered, answered + 1)));
  // Once the last request may have been taken, asking again could cost the user a second touch.
  const hungUp = (): Error => new (answered < requests.length - 1 ? HungUpEarly : Error)('it hung up');
  try {
    sendNext();
    let received = Buffer.alloc(0);
    for await (const chunk of socket) {
      received = Buffer.concat([received, chunk as Buffer]);
      if (received.length < 4) continue;
      const length = received.readUInt32BE();
      if (length === 0 || length > MAX_ANSWER_BYTES) throw new Error('it does not speak the agent protocol');
      if (received.length < 4 + length) continue;
      if (++answered === requests.length) return new Reader(received.subarray(4, 4 + length));
      received = Buffer.alloc(0);
      sendNext();
    }
    throw hungUp();
  } catch (error) {
    const code = errnoOf(error);
    if (code === 'ECONNRESET' || code === 'EPIPE') throw hungUp();
    throw code === undefined ? error : new Error(`it cannot be reached (${code})`);
  } finally {
    clearTimeout(timer);
    signal.removeEventListener('abort', stop);
    socket.destroy();
  }
}

/** Pageant 0.75 and later listen on a pipe whose name ends in a hash that only Windows can compute. */
function findPageant(): string {
  const folder = '\\\\.\\pipe\\';
  const prefix = `pageant.${userInfo().username}.`.toLowerCase();
  const name = readdirSync(folder).find((pipe) => pipe.toLowerCase().startsWith(prefix));
  if (name === undefined) throw new Error('it is not running');
  return folder + name;
}
