import { writeSync } from 'node:fs';
import { handshakeLine, launchComplaint, reattachInstructions } from './handshake.ts';
import { liveAsLongAsParent, liveUntilInterrupted } from './lifetime.ts';
import { listenWithoutTls, listenWithTls, type OnCall } from './listen.ts';
import { logCrash } from './log.ts';
import { Rpc } from './rpc.ts';

const STDOUT = 1;

/** Adds the methods. `exit` ends the process. */
export type LoadServices = (rpc: Rpc, exit: () => void) => Promise<void>;

export interface ServeOptions {
  /** Started by hand, for a debugger, rather than by Terraform. */
  readonly debug: boolean;
  /** The provider's source address, by which Terraform finds it under `debug`. */
  readonly address: string;
}

/** Serves Terraform until it asks us to exit or is gone, and then ends the process. */
export async function servePlugin(load: LoadServices, { debug, address }: ServeOptions): Promise<void> {
  const complaint = debug ? undefined : launchComplaint(process.env);
  if (complaint !== undefined) {
    // Terraform quotes stdout when it is not a handshake.
    writeSync(STDOUT, `${complaint}\n`);
    process.exit(1);
  }
  process.on('uncaughtException', (error) => {
    logCrash(error);
    process.exit(2);
  });

  const rpc = new Rpc();
  const exit = (): void => {
    rpc.abortCalls();
    // Two turns of the event loop let the answers that are ready leave first.
    setImmediate(() => setImmediate(() => process.exit(0)));
  };
  (debug ? liveUntilInterrupted : liveAsLongAsParent)(exit);

  // Terraform launches one provider at a time, and goes on to the next once it is connected. So whatever is loaded
  // only then holds up nobody else.
  let loaded: Promise<void> | undefined;
  const onCall: OnCall = (stream, path) =>
    void (loaded ??= load(rpc, exit)).then(() => rpc.take(stream, path));

  const clientCertificate = debug ? undefined : process.env.PLUGIN_CLIENT_CERT;
  const endpoint = await (clientCertificate
    ? listenWithTls(onCall, clientCertificate)
    : listenWithoutTls(onCall));
  writeSync(STDOUT, debug ? reattachInstructions(endpoint, address) : handshakeLine(endpoint));
  await new Promise<never>(() => undefined);
}
