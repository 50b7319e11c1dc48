import { writeSync } from 'node:fs';
import type { Socket } from 'node:net';
import { messageOf } from '../model/problem.ts';
import { createIdentity } from './certificate.ts';
import { handshakeLine, launchComplaint, reattachInstructions } from './handshake.ts';
import { liveAsLongAsParent, liveUntilInterrupted } from './lifetime.ts';
import { listen } from './listen.ts';
import { logCrash } from './log.ts';
import type { Rpc } from './rpc.ts';

const STDOUT = 1;

/** Gives the server with its methods. `exit` ends the process. */
export type LoadServer = (exit: () => void) => Promise<Rpc>;

export interface ServeOptions {
  /** Started by hand, for a debugger, rather than by Terraform. */
  readonly debug: boolean;
  /** The provider's source address, by which Terraform finds it under `debug`. */
  readonly address: string;
}

function refuseLaunch(reason: string): never {
  // Terraform quotes stdout when it is not a handshake.
  writeSync(STDOUT, `${reason}\n`);
  process.exit(1);
}

/** Serves Terraform until it asks us to exit or is gone, and then ends the process. */
export async function servePlugin(load: LoadServer, { debug, address }: ServeOptions): Promise<void> {
  const complaint = debug ? undefined : launchComplaint(process.env);
  if (complaint !== undefined) refuseLaunch(complaint);
  process.on('uncaughtException', (error) => {
    logCrash(error);
    process.exit(2);
  });

  let rpc: Rpc | undefined;
  const exit = (): void => {
    rpc?.abortCalls();
    // Two turns of the event loop let the answers that are ready leave first.
    setImmediate(() => setImmediate(() => process.exit(0)));
  };
  (debug ? liveUntilInterrupted : liveAsLongAsParent)(exit);

  const clientCertificatePem = debug ? undefined : process.env.PLUGIN_CLIENT_CERT;
  const tls = clientCertificatePem ? { clientCertificatePem, identity: createIdentity() } : undefined;
  // Terraform launches one provider at a time, and goes on to the next at the handshake line. So the server is
  // loaded after that line, where it holds up nobody else.
  let acceptor: Promise<(socket: Socket) => void> | undefined;
  const loadAcceptor = (): NonNullable<typeof acceptor> =>
    (acceptor ??= load(exit).then((loaded) => (rpc = loaded).acceptor(tls)));
  const listening = await listen((socket) => {
    socket.on('error', () => undefined);
    void loadAcceptor().then((accept) => accept(socket));
  }).catch((error: unknown) => refuseLaunch(messageOf(error)));
  const certificate = tls?.identity.certificateDer;
  writeSync(STDOUT, debug ? reattachInstructions(listening, address) : handshakeLine(listening, certificate));
  void loadAcceptor();
  await new Promise<never>(() => undefined);
}
