import type { IncomingMessage, RequestListener } from 'node:http';
import { text } from 'node:stream/consumers';

export interface Asked {
  readonly method: string;
  readonly url: URL;
  readonly headers: IncomingMessage['headers'];
  readonly form: URLSearchParams;
}

export type Reply = readonly [status: number, body?: object];

export function listenerFor(answer: (asked: Asked) => Reply | Promise<Reply>): RequestListener {
  return (request, response) => {
    const { method = '', headers } = request;
    const url = new URL(`https://${headers.host ?? ''}${request.url ?? ''}`);
    const isForm = headers['content-type']?.startsWith('application/x-www-form-urlencoded');
    const reply = async (body: string): Promise<void> => {
      const [status, fields] = await answer({
        method,
        url,
        headers,
        form: new URLSearchParams(isForm ? body : ''),
      });
      response
        .writeHead(status, { 'content-type': 'application/json' })
        .end(fields && JSON.stringify(fields));
    };
    text(request).then(reply, () => response.destroy());
  };
}
