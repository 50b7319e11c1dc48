// A sidecar has no terminal, and asks people through a program. This is that program, and the end that it talks to.
import { randomBytes, timingSafeEqual } from 'node:crypto';
import { once } from 'node:events';
import { type AddressInfo, connect, createServer, type Socket } from 'node:net';
import { encodeMessage, readMessage } from '../../control/framing.ts';
import { ownCommand } from '../../control/own-command.ts';
import type { Command } from '../../model/route.ts';
import { LOOPBACK } from '../../model/tunnel.ts';

export interface Question {
  readonly prompt: string;
  /** It is only to be shown, as an approval link is. */
  readonly isNotice: boolean;
}

/** The signal aborts when the login no longer waits for the answer. */
export type Answerer = (question: Question, signal: AbortSignal) => Promise<string | undefined>;

export interface AskpassRelay {
  readonly command: Command;
  close(): void;
}

const SECRET_VARIABLE = 'JUMPHOST_ASKPASS_SECRET';

function isEqual(offered: unknown, secret: string): boolean {
  const [one, other] = [Buffer.from(typeof offered === 'string' ? offered : ''), Buffer.from(secret)];
  return one.length === other.length && timingSafeEqual(one, other);
}

async function serve(socket: Socket, secret: string, answerer: Answerer): Promise<void> {
  const left = new AbortController();
  socket.on('error', () => undefined).once('close', () => left.abort());
  const message = (await readMessage(socket)) as (Question & { secret?: unknown }) | null | undefined;
  if (!message || !isEqual(message.secret, secret)) return void socket.destroy();
  socket.end(encodeMessage({ answer: await answerer(message, left.signal) }));
}

/** It listens on a port and not on a file, so that not even SIGKILL leaves anything. The secret keeps others out. */
export async function startAskpassRelay(answerer: Answerer): Promise<AskpassRelay> {
  const secret = randomBytes(24).toString('hex');
  const sockets = new Set<Socket>();
  const server = createServer((socket) => {
    sockets.add(socket.once('close', () => sockets.delete(socket)));
    serve(socket, secret, answerer).catch(() => socket.destroy());
  });
  await once(server.listen(0, LOOPBACK), 'listening');
  const own = ownCommand(['--askpass', String((server.address() as AddressInfo).port)]);
  return {
    command: {
      ...own,
      env: { ...own.env, [SECRET_VARIABLE]: secret },
      label: 'the prompt in the terminal',
      isTerminal: true,
    },
    close() {
      server.close();
      for (const socket of sockets) socket.destroy();
    },
  };
}

/** `--askpass PORT PROMPT`. Resolves to the exit code. */
export async function runAskpass([port, prompt = '']: readonly string[]): Promise<number> {
  const socket = connect(Number(port), LOOPBACK).on('error', () => undefined);
  const isNotice = process.env.SSH_ASKPASS_PROMPT === 'none';
  socket.write(encodeMessage({ secret: process.env[SECRET_VARIABLE], prompt, isNotice }));
  const { answer } = ((await readMessage(socket)) ?? {}) as { answer?: string };
  socket.destroy();
  if (answer === undefined) return 1;
  process.stdout.write(`${answer}\n`);
  return 0;
}
