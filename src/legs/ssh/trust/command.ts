// Runs ssh_config's KnownHostsCommand.
import { createHash } from 'node:crypto';
import { isAbsolute } from 'node:path';
import type { Attempt } from '../../../dial/attempt.ts';
import { LIMITS } from '../../../model/limits.ts';
import { JumphostError } from '../../../model/problem.ts';
import { Child } from '../../../system/child.ts';
import { quoteStderr, secretsOf } from '../../../system/redact.ts';
import { decodeText } from '../../../system/text-file.ts';
import { certificateName, fingerprintOf, type PublicKey } from '../keys/public-key.ts';
import type { KnownHostsCommand } from '../spec.ts';

export interface Question {
  /** ORDER asks which types of key to prefer, before any key is seen. */
  readonly reason: 'ORDER' | 'HOSTNAME' | 'ADDRESS';
  readonly name: string;
  readonly key?: PublicKey;
}

const REMEDY = 'Run it by hand with the same environment, or pin the key with host_key.';

/** The known_hosts lines that it prints. */
export async function askCommand(
  { command, fingerprintHash, place }: KnownHostsCommand,
  question: Question,
  secrets: readonly string[],
  attempt: Attempt,
): Promise<string> {
  const [program = '', ...args] = command.argv;
  const failure = (what: string, remedy: string, stderr = ''): JumphostError =>
    new JumphostError({
      code: 'known-hosts-command',
      stage: 'host key',
      cause: `${command.label}, of ${place}, ${what}.${quoteStderr(stderr, secretsOf(command, secrets))}`,
      remedy,
    });
  if (!isAbsolute(program))
    throw failure('is not an absolute path', 'Give its full path, as ssh requires too.');

  const tokens = tokensOf(question, fingerprintHash);
  const expanded = args.map((arg) => arg.replace(/%(.)/g, (_, letter: string) => tokens[letter] ?? letter));
  const child = new Child({ ...command, argv: [program, ...expanded] }).showStderr(secrets);
  try {
    child.stdin.end();
    const chunks: Buffer[] = [];
    let bytes = 0;
    child.stdout.on('data', (chunk: Buffer) => {
      bytes += chunk.length;
      if (bytes > LIMITS.knownHostsBytes) child.kill();
      else chunks.push(chunk);
    });
    const exit = await attempt.workHere(`waiting for ${command.label}`, REMEDY, () => child.exit);
    if (bytes > LIMITS.knownHostsBytes)
      throw failure(`printed over ${LIMITS.knownHostsBytes / 2 ** 20} MiB`, REMEDY);
    if (!exit.success) throw failure(exit.description, REMEDY, child.stderr);
    return decodeText(Buffer.concat(chunks));
  } finally {
    await child.end();
  }
}

function tokensOf({ reason, name, key }: Question, hash: 'sha256' | 'md5'): Record<string, string> {
  if (!key) return { H: name, I: reason, f: 'NONE', K: 'NONE', t: 'NONE' };
  const md5 = (): string =>
    createHash('md5')
      .update(key.plain)
      .digest('hex')
      .replace(/..(?!$)/g, '$&:');
  return {
    H: name,
    I: reason,
    f: hash === 'md5' ? `MD5:${md5()}` : fingerprintOf(key),
    K: key.blob.toString('base64'),
    t: key.certificateFields ? certificateName(key.type) : key.type,
  };
}
