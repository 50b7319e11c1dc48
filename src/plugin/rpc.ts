import type { ServerHttp2Stream } from 'node:http2';
import { GrpcError, readRequest, sendFailure, sendResponse, STATUS } from './grpc.ts';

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

type Handler = (request: Uint8Array, call: Circumstances) => Promise<Uint8Array>;

/** A gRPC server's unary methods, and the calls to them that are in flight. */
export class Rpc {
  readonly #handlers = new Map<string, Handler>();
  readonly #inFlight = new Set<AbortController>();

  serve<Request, Response>(
    { path, request, response }: Method<Request, Response>,
    answer: (request: Request, call: Circumstances) => NoInfer<Response> | Promise<NoInfer<Response>>,
  ): void {
    this.#handlers.set(path, async (bytes, call) =>
      response.encode(await answer(request.decode(bytes), call)).finish(),
    );
  }

  /** It never rejects. */
  async take(stream: ServerHttp2Stream, path: string): Promise<void> {
    if (stream.destroyed) return;
    const controller = new AbortController();
    const abort = (): void => controller.abort();
    const afterwards = (work: () => void): void => void stream.once('close', work);
    this.#inFlight.add(controller);
    stream.on('close', abort);
    try {
      const handler = this.#handlers.get(path);
      // Terraform also asks for go-plugin's streams, and does without them.
      if (!handler) throw new GrpcError(STATUS.unimplemented, `This provider has no method ${path}.`);
      sendResponse(
        stream,
        await handler(await readRequest(stream), { signal: controller.signal, afterwards }),
      );
    } catch (error) {
      sendFailure(stream, error);
    } finally {
      stream.off('close', abort);
      this.#inFlight.delete(controller);
    }
  }

  /** Later calls are served as usual: Terraform still closes what it opened after it has asked to stop. */
  abortCalls(): void {
    for (const controller of this.#inFlight) controller.abort();
  }
}
