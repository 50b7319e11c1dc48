import { once } from 'node:events';
import { createServer, type Server, type Socket } from 'node:net';
import { encodeMessage, readMessage, readMessages } from '../control/framing.ts';
import {
  type Attendance,
  type Envelope,
  type Interjection,
  PROTOCOL_VERSION,
  type Reply,
  type TypedAnswer,
} from '../control/messages.ts';
import { giveProof, OWN_PIPE_KEY } from '../control/pipe-proof.ts';
import { CLOSED } from '../net/cancellation.ts';
import type { WaitingClient } from './waiting-clients.ts';

const REQUEST_TIMEOUT_MS = 30_000;

/** Undefined hangs up without a reply, which tells the plugin to look for another sidecar. */
export type RequestHandler = (
  envelope: Envelope,
  signal: AbortSignal,
  client?: WaitingClient,
) => Promise<Reply | undefined>;

function isEnvelope(message: unknown): message is Envelope {
  const { protocol, operation, request } = (message ?? {}) as Partial<Envelope>;
  return protocol === PROTOCOL_VERSION && typeof operation === 'string' && typeof request === 'object';
}

function clientOn(socket: Socket, attendance: Attendance, left: AbortSignal): WaitingClient {
  let lastId = 0;
  let answered: (text: string | undefined) => void = () => undefined;
  readMessages(socket, (message) => {
    const { id, text } = (message ?? {}) as Partial<TypedAnswer>;
    // The answer to a question that was withdrawn must not go to the next one.
    if (id === lastId) answered(typeof text === 'string' ? text : undefined);
    return false;
  });
  const send = (message: Interjection): void => {
    if (socket.writable) socket.write(encodeMessage(message));
  };
  const ask: WaitingClient['ask'] = (prompt, signal) =>
    new Promise((resolve) => {
      answered = resolve;
      signal.addEventListener('abort', () => resolve(undefined));
      send({ id: ++lastId, prompt });
    });
  return { ...attendance, left, send, ask };
}

async function serve(socket: Socket, answer: RequestHandler): Promise<void> {
  const hungUp = new AbortController();
  socket.on('error', () => undefined).once('close', () => hungUp.abort(CLOSED));
  const timer = setTimeout(() => socket.destroy(), REQUEST_TIMEOUT_MS);
  const goesOn = OWN_PIPE_KEY === undefined || (await giveProof(socket, OWN_PIPE_KEY));
  const message = goesOn ? await readMessage(socket) : undefined;
  clearTimeout(timer);
  if (!isEnvelope(message)) return void socket.destroy();
  const client = message.attendance && clientOn(socket, message.attendance, hungUp.signal);
  const reply = await answer(message, hungUp.signal, client);
  if (reply) socket.end(encodeMessage(reply), () => socket.destroy());
  else socket.destroy();
}

export async function listenForControl(path: string, answer: RequestHandler): Promise<Server> {
  const server = createServer((socket) => void serve(socket, answer));
  // The socket is bound within `listen`, and so is never open to others, whatever its folder allows.
  const umask = process.umask(0o177);
  server.listen(path);
  process.umask(umask);
  await once(server, 'listening');
  return server.on('error', () => undefined);
}
