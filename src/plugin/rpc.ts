import type { sendUnaryData, Server, ServerUnaryCall } from '@grpc/grpc-js';
import { Status } from './grpc.ts';

interface RequestType<Request> {
  decode(bytes: Uint8Array): Request;
}

interface ResponseType<Response> {
  encode(message: Response): { finish(): Uint8Array };
}

/** What an answer knows of its call. */
export interface Circumstances {
  readonly signal: AbortSignal;
  /** Runs `work` once the answer has left, or the caller has. */
  readonly afterwards: (work: () => void) => void;
}

export interface Method<Request, Response> {
  /** Such as `/tfplugin6.Provider/ReadResource`. */
  readonly path: string;
  readonly request: RequestType<Request>;
  readonly response: ResponseType<Response>;
}

/** A gRPC server's unary methods, and the calls to them that are in flight. */
export class Rpc {
  readonly #server: Server;
  readonly #inFlight = new Set<AbortController>();

  constructor(server: Server) {
    this.#server = server;
  }

  serve<Request, Response>(
    { path, request, response }: Method<Request, Response>,
    answer: (request: Request, call: Circumstances) => NoInfer<Response> | Promise<NoInfer<Response>>,
  ): void {
    const handle = async (
      call: ServerUnaryCall<Request, Response>,
      reply: sendUnaryData<Response>,
    ): Promise<void> => {
      const controller = new AbortController();
      const abort = (): void => controller.abort();
      // grpc-js also reports a call as cancelled when its stream closes after the answer.
      const afterwards = (work: () => void): void => void call.once('cancelled', work);
      this.#inFlight.add(controller);
      call.on('cancelled', abort);
      try {
        reply(null, await answer(call.request, { signal: controller.signal, afterwards }));
      } catch (error) {
        reply({ code: Status.INTERNAL, details: String(error) });
      } finally {
        call.off('cancelled', abort);
        this.#inFlight.delete(controller);
      }
    };
    this.#server.register<Request, Response>(
      path,
      (call: ServerUnaryCall<Request, Response>, reply: sendUnaryData<Response>) => void handle(call, reply),
      (message) => Buffer.from(response.encode(message).finish()),
      (bytes) => request.decode(bytes),
      'unary',
    );
  }

  /** Later calls are served as usual: Terraform still closes what it opened after it has asked to stop. */
  abortCalls(): void {
    for (const controller of this.#inFlight) controller.abort();
  }
}
