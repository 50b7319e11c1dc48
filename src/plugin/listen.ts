import { once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import {
  createSecureServer,
  createServer,
  type IncomingHttpHeaders,
  type ServerHttp2Stream,
} from 'node:http2';
import type { AddressInfo, Server } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { isSea } from 'node:sea';
import { setDefaultCACertificates } from 'node:tls';
import { createIdentity } from './certificate.ts';

export type OnCall = (stream: ServerHttp2Stream, path: string) => void;

export interface Endpoint {
  readonly network: 'tcp' | 'unix';
  readonly address: string;
  /** Ours, in DER. */
  readonly certificate?: Buffer;
}

type NodeServer = Server & { _listen2(host: string, port: number, family: 4): void };

const SOCKET_PATH_BYTES = 103;
/** Node would refuse calls while over 10 MB of answers wait to be sent. */
const HTTP2 = { maxSessionMemory: Number.MAX_SAFE_INTEGER } as const;

/** Serves only the holder of the client's certificate. A port, unlike a socket file, cannot be left behind. */
export async function listenWithTls(onCall: OnCall, clientCertificatePem: string): Promise<Endpoint> {
  // A plugin trusts no public authority, and Node would wait until it has parsed them all. Node 20 has no such call.
  (setDefaultCACertificates as typeof setDefaultCACertificates | undefined)?.([]);
  const { keyPem: key, certificatePem: cert, certificateDer } = createIdentity();
  const onlyTerraform = { ca: clientCertificatePem, requestCert: true, rejectUnauthorized: true };
  const server = createSecureServer({ ...HTTP2, ...onlyTerraform, key, cert });
  return { ...(await listenOnLoopback(server, onCall)), certificate: certificateDer };
}

/** Whoever can call a provider can make it run commands, so a private folder keeps other users out. */
export async function listenWithoutTls(onCall: OnCall): Promise<Endpoint> {
  const server = createServer(HTTP2);
  if (process.platform === 'win32') return listenOnLoopback(server, onCall);

  const preferred = process.env.PLUGIN_UNIX_SOCKET_DIR || tmpdir();
  const fits = Buffer.byteLength(join(preferred, 'plugin-XXXXXX', 'grpc')) <= SOCKET_PATH_BYTES;
  const folder = mkdtempSync(join(fits ? preferred : '/tmp', 'plugin-'));
  process.on('exit', () => rmSync(folder, { recursive: true, force: true }));
  const address = join(folder, 'grpc');
  await takeCalls(server.listen(address), onCall);
  return { network: 'unix', address };
}

// The system picks the port: the range in PLUGIN_MIN_PORT and PLUGIN_MAX_PORT overlaps that of the tunnels.
async function listenOnLoopback(server: Server, onCall: OnCall): Promise<Endpoint> {
  // Node's `listen` would take a tenth of a launch, to load its cluster module and to find that the address is not
  // IPv6. The native executable knows its Node, and goes straight to the step after those.
  if (isSea()) (server as NodeServer)._listen2('127.0.0.1', 0, 4);
  else server.listen({ host: '127.0.0.1', port: 0 });
  await takeCalls(server, onCall);
  const { port } = server.address() as AddressInfo;
  return { network: 'tcp', address: `127.0.0.1:${port}` };
}

async function takeCalls(server: Server, onCall: OnCall): Promise<void> {
  server.on('connection', (socket) => socket.setNoDelay(true));
  server.on('stream', (stream: ServerHttp2Stream, headers: IncomingHttpHeaders) => {
    // A stream's error always ends in its close.
    stream.on('error', () => undefined);
    onCall(stream, headers[':path'] ?? '');
  });
  await once(server, 'listening');
  // A later error is one failed accept, which costs that connection only.
  server.on('error', () => undefined);
}
