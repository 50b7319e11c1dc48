import type { Readable } from 'node:stream';
import { StringDecoder } from 'node:string_decoder';
import { showNotice } from './notices.ts';
import { printableLines } from './printable.ts';
import { redact } from './redact.ts';

/** A line that stays without its end for this long is complete, as "Waiting for the browser..." is. */
const UNENDED_LINE_MS = 300;
/** A program in debug mode must not bury Terraform's output. */
const MOST_SHOWN_CHARS = 16 * 1024;

/** Shows a program's standard error line by line, so that no secret is cut in two and escapes being hidden. */
export function showMessages(stderr: Readable, label: string, secrets: readonly string[]): void {
  const decoder = new StringDecoder();
  let [waiting, room] = ['', MOST_SHOWN_CHARS];
  let timer: NodeJS.Timeout | undefined;
  const show = (length: number): void => {
    const text = printableLines(redact(waiting.slice(0, length), secrets), room);
    waiting = waiting.slice(length);
    room -= length;
    // The label keeps a program from posing as Terraform, or as a question.
    if (text !== '') showNotice(text.replace(/^/gm, () => `${label}: `));
  };
  const showRest = (): void => {
    clearTimeout(timer);
    if (room > 0) show(waiting.length);
  };
  stderr.once('end', showRest).on('data', (chunk: Buffer) => {
    if (room <= 0 || waiting.length > MOST_SHOWN_CHARS) return;
    waiting += decoder.write(chunk);
    show(waiting.lastIndexOf('\n') + 1);
    clearTimeout(timer);
    timer = setTimeout(showRest, UNENDED_LINE_MS).unref();
  });
}
