import type { Socket } from 'node:net';
import { setDefaultCACertificates } from 'node:tls';
import {
  type sendUnaryData,
  Server,
  ServerCredentials,
  type ServerUnaryCall,
  type ServerWritableStream,
  status,
} from '@grpc/grpc-js';
import type { TlsIdentity } from './certificate.ts';

/** What Terraform's own plugins accept; gRPC's default is 4 MiB. */
const MESSAGE_BYTES = 256 * 1024 * 1024;

/** Go-plugin's mutual TLS: only the holder of the client's certificate is served. */
export interface MutualTls {
  readonly identity: TlsIdentity;
  readonly clientCertificatePem: string;
}

/** What an answer knows of its call. */
export interface CallContext {
  readonly signal: AbortSignal;
  /** Runs `work` once the answer has left, or the caller has. */
  readonly afterwards: (work: () => void) => void;
}

export interface RpcMethod<Request, Response> {
  /** Such as `/tfplugin6.Provider/ReadResource`. */
  readonly path: string;
  readonly request: { decode(bytes: Uint8Array): Request };
  readonly response: { encode(message: Response): { finish(): Uint8Array } };
}

function serverCredentials({ identity, clientCertificatePem }: MutualTls): ServerCredentials {
  // A plugin trusts no public authority, and Node would wait until it has parsed them all. Node 20 has no such call.
  (setDefaultCACertificates as typeof setDefaultCACertificates | undefined)?.([]);
  const pair = {
    private_key: Buffer.from(identity.keyPem),
    cert_chain: Buffer.from(identity.certificatePem),
  };
  return ServerCredentials.createSsl(Buffer.from(clientCertificatePem), [pair], true);
}

/** The plugin's gRPC server, and the calls to it that are in flight. */
export class Rpc {
  readonly #server = new Server({
    'grpc.max_receive_message_length': MESSAGE_BYTES,
    'grpc.enable_channelz': 0,
  });
  readonly #inFlight = new Set<AbortController>();

  /** Gives the function that serves a connection. */
  acceptor(tls: MutualTls | undefined): (socket: Socket) => void {
    const credentials = tls ? serverCredentials(tls) : ServerCredentials.createInsecure();
    const injector = this.#server.createConnectionInjector(credentials);
    return (socket) => injector.injectConnection(socket);
  }

  serve<Request, Response>(
    { path, request, response }: RpcMethod<Request, Response>,
    answer: (request: Request, call: CallContext) => NoInfer<Response> | Promise<NoInfer<Response>>,
  ): void {
    const handle = async (call: ServerUnaryCall<Request, Response>): Promise<Response> => {
      const controller = new AbortController();
      const abort = (): void => controller.abort();
      // grpc-js also reports a call as cancelled when its stream closes after the answer.
      const afterwards = (work: () => void): void => void call.once('cancelled', work);
      this.#inFlight.add(controller);
      call.on('cancelled', abort);
      try {
        return await answer(call.request, { signal: controller.signal, afterwards });
      } finally {
        call.off('cancelled', abort);
        this.#inFlight.delete(controller);
      }
    };
    this.#server.register<Request, Response>(
      path,
      (call: ServerUnaryCall<Request, Response>, reply: sendUnaryData<Response>) =>
        void handle(call).then(
          (message) => reply(null, message),
          (error: unknown) => reply({ code: status.INTERNAL, details: String(error) }),
        ),
      (message) => Buffer.from(response.encode(message).finish()),
      (bytes) => request.decode(bytes),
      'unary',
    );
  }

  /** For a method that answers with a stream of messages. */
  serveEmptyStream(path: string): void {
    const same = (bytes: Buffer): Buffer => bytes;
    const end = (call: ServerWritableStream<Buffer, Buffer>): void => void call.end();
    this.#server.register(path, end, same, same, 'serverStream');
  }

  /** Later calls are served as usual: Terraform still closes what it opened after it has asked to stop. */
  abortCalls(): void {
    for (const controller of this.#inFlight) controller.abort();
  }
}
