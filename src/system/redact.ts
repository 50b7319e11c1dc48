import type { Command } from '../model/route.ts';
import { printable } from './printable.ts';

const SECRET_NAME = /secret|token|passw|passphrase|credential|private|(^|_)key(_id)?$/i;
const SECRET_OPTION = /(?:secret|token|passw(?:or)?d|passphrase)[= ]["']?([^\s"']+)/gi;
/** Hiding a value such as "1" would hide nothing and garble the rest. */
export const SHORTEST_SECRET = 4;
const SHOWN_LINES = 20;

export function looksSecret(variableName: string): boolean {
  return SECRET_NAME.test(variableName);
}

/** Every form in which a command might print its own secrets, or those of its route. */
export function secretsOf(command: Command, ofRoute: readonly string[]): string[] {
  const variables = Object.entries(command.env)
    .filter(([name]) => command.sensitive?.includes(name) === true || looksSecret(name))
    .map(([, value]) => value);
  const options = [...command.argv.join(' ').matchAll(SECRET_OPTION)].map(([, value = '']) => value);
  // A program may print a secret of several lines piecemeal, or any secret within a URL or JSON.
  return [...variables, ...options, ...ofRoute]
    .flatMap((secret) => [
      ...secret.split(/\r?\n/),
      JSON.stringify(secret).slice(1, -1),
      encodeURIComponent(Buffer.from(secret).toString()),
    ])
    .map((secret) => secret.trim())
    .filter((secret) => secret.length >= SHORTEST_SECRET);
}

export function redact(text: string, secrets: readonly string[]): string {
  // Marked first and replaced after, since secrets may overlap.
  const hidden = new Uint8Array(text.length);
  for (const secret of secrets) {
    for (let at = text.indexOf(secret); at !== -1; at = text.indexOf(secret, at + 1))
      hidden.fill(1, at, at + secret.length);
  }
  let result = '';
  for (let at = 0; at < text.length; at++) {
    if (!hidden[at]) result += text.charAt(at);
    else if (!hidden[at - 1]) result += '[redacted]';
  }
  return result.replace(/(:\/\/[^\s/:@]{0,200}:)[^\s/@]{1,2000}@/g, '$1[redacted]@');
}

/** The end of a program's stderr as a paragraph of an error, or nothing. */
export function quoteStderr(stderr: string, secrets: readonly string[]): string {
  const lines = redact(stderr, secrets)
    .split(/[\r\n]+/)
    .map((line) => printable(line, 500))
    .filter(Boolean)
    .slice(-SHOWN_LINES);
  return lines.length === 0
    ? ''
    : `\n\nThe command's standard error:\n\n${lines.map((line) => `  ${line}`).join('\n')}`;
}

/** A server's words, fit for a message. Some quote a request that they cannot verify, token and all. */
export function quoted(text: string, secrets: readonly string[]): string {
  const forms = secrets.filter(Boolean).flatMap((secret) => [secret, encodeURIComponent(secret)]);
  return printable(redact(text.slice(0, 16_384), forms), 600).replace(/\.$/, '');
}
